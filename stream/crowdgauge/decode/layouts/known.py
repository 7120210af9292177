"""The layouts that well-known servers write, in the notation of nginx's `log_format`.

A format has one or more, which are tried in turn on each line. `$_` is a value that has no use. A
line is a record once it reaches the `…`, so it may be cut short after that, or have more fields.
A layout that ends with a newline allows no more. Two spaces stand for one or more.
"""

MAY_END = "…"

_COMBINED_REST = '…$bytes $_"$referrer"$_"$agent"'
_BALANCED = (
    "$time $elb $ip:$port $backend $request_seconds $backend_seconds $response_seconds $status "
    '$backend_status $received_bytes $bytes "$request"… "$agent" $ssl_cipher $ssl_protocol '
)
_S3 = "$bucket_owner $bucket [$time] $ip $requester $request_id $operation $key "
_S3_REPLY = " $status $error_code …$bytes $object_size $total_time $turn_around_time "
_S3_REST = " $version_id $_ $_ $ssl_cipher $_ $host "
_HAPROXY = "$ip:$port [$time] $frontend $backend/$server $timers "
_ENVOY = '[$time] "$request" $status $response_flags '
_ENVOY_REPLY = '$received_bytes $bytes $duration $upstream_time "$forwarded_for" '
_ENVOY_HEADERS = '"$agent" "$request_id" "$host" "$upstream_host"'
_ISTIO_PEERS = " $upstream_cluster $_ $_ $ip …$requested_server_name $route_name "
_MANAGED = '$status - $method $scheme $host "$target" [Client $ip] …[Length $bytes] [Gzip $_] '
_UVICORN = '$ip:$port - "$request" $status …'

LAYOUTS = {
    "haproxy": (
        _HAPROXY + '$status $bytes $_ $_ $termination_state $_ $_ $forwarded_for"…$request"',
        _HAPROXY + "$bytes $termination_state $_/$_/$_/…",  # option tcplog
    ),
    # `$head` holds the client among anything else, and combined_client.py finds it there.
    # `$extra` is any fields before the request.
    "combined": (
        '$head[$time] "$request" $status ' + _COMBINED_REST,
        '$head[$time] $extra"$request" $status ' + _COMBINED_REST,
        '$head[$time] $extra"$request" "$status" ' + _COMBINED_REST,
        '$head[$time] $extra"$request" $_ $status ' + _COMBINED_REST,
        '[$time] $ip TLSv$_ $_ "$request" $bytes\n',  # Apache's ssl_request_log has no status.
        '[$time] $head"$request" $status ' + _COMBINED_REST,
    ),
    "alb": (
        f'$type {_BALANCED}$target_group "$trace_id" "$domain_name" "$_" $_ $_ "$actions"',
        _BALANCED,  # the Classic Load Balancer
        # the Network Load Balancer
        "tls $_ $time $elb $_ $ip:$port $backend …$_ $_ $received_bytes $bytes $_ $_ $_ "
        "$ssl_cipher $ssl_protocol $_ $host ",
    ),
    "s3": (
        f'{_S3}"$request"{_S3_REPLY}"$referrer" "$agent"{_S3_REST}',
        f"{_S3}-{_S3_REPLY}$_ $_{_S3_REST}",  # a part of a copy or of a batch
        # S3 does not escape a quote, so one may end the URL.
        f'{_S3}"$method $target HTTP/$_"{_S3_REPLY}"$referrer" "$agent"{_S3_REST}',
    ),
    "envoy": (
        f"{_ENVOY}{_ENVOY_REPLY}{MAY_END}{_ENVOY_HEADERS}",
        f'{_ENVOY}$details $_"$_" {_ENVOY_REPLY}{_ENVOY_HEADERS}{_ISTIO_PEERS}',
        f"ACCESS {_ENVOY}{_ENVOY_REPLY}{MAY_END}{_ENVOY_HEADERS}",  # Emissary
    ),
    "proxy_manager": (
        f'[$time] $cache $upstream_status {_MANAGED}[Sent-to $server] "$agent" "$referrer"',
        f'[$time] {_MANAGED}"$agent" "$referrer"',
    ),
    "squid": (
        "$time  $duration $ip $cache/$status $bytes $method $target …$remote_user "
        "$hierarchy/$server $content_type ",
    ),
    # Each `$_` is where a terminal gets a colour.
    "gin": ('[GIN] $time|$_ $status $_|$_  $latency $_|  $ip |$_ $method  $_"$target"…',),
    "uvicorn": (
        f"INFO:  {_UVICORN}",
        _UVICORN,  # under Gunicorn
        f"  {_UVICORN}",  # After a time in ISO 8601, the level has been taken for a syslog tag.
        f"$asctime INFO:  {_UVICORN}",
        f"$asctime - INFO:  {_UVICORN}",
        f"[$asctime] INFO:  {_UVICORN}",
        '\x1b[32mINFO\x1b[0m:  $ip:$port - "\x1b[1m$request" \x1b[${_}m$status …',
    ),
}

# A W3C log names its fields in a header. These are the separator, and the fields until one is seen.
W3C = {
    "iis": (
        " ",
        "date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) "
        "cs(Referer) sc-status sc-substatus sc-win32-status time-taken",
    ),
    "cloudfront": (
        "\t",
        "date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status "
        "cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id "
        "x-host-header cs-protocol cs-bytes time-taken x-forwarded-for ssl-protocol",
    ),
}
