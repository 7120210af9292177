"""The layouts that well-known servers write, in the notation of nginx's `log_format`.

A format has one or more, which are tried in turn on each line. `$_` is a value that has no use. A
line is a record once it reaches the `…`, so it may be cut short after that, or have more fields.
A layout that ends with a newline allows no more.
"""

MAY_END = "…"

_COMBINED_REST = '…$bytes $_"$referrer"$_"$agent"'
_BALANCED = (
    "$time $elb $ip:$port $backend $request_seconds $backend_seconds $response_seconds $status "
    '$backend_status $received_bytes $bytes "$request"… "$agent" $ssl_cipher $ssl_protocol '
)
_S3 = "$bucket_owner $bucket [$time] $ip $requester $request_id $operation $key "
_S3_REPLY = " $status $error_code …$bytes $object_size $total_time $turn_around_time "
_HAPROXY = "$ip:$port [$time] $frontend $backend/$server $timers "
_ENVOY = '[$time] "$request" $status $response_flags '
_ENVOY_REPLY = '$received_bytes $bytes $duration $upstream_time "$forwarded_for" '
_ENVOY_HEADERS = '"$agent" "$request_id" "$host" "$upstream_host"'
_ISTIO_PEERS = " $upstream_cluster $_ $_ $ip …$requested_server_name $route_name "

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
        f'$type {_BALANCED}$target_group "$trace_id" "$host" "$_" $_ $_ "$actions"',
        _BALANCED,  # the Classic Load Balancer
        "tls $_ $time $elb $_ $ip:$port $backend …",  # the Network Load Balancer
    ),
    "s3": (f'{_S3}"$request"{_S3_REPLY}"$referrer" "$agent"', f"{_S3}-{_S3_REPLY}"),
    "envoy": (
        f"{_ENVOY}{_ENVOY_REPLY}{MAY_END}{_ENVOY_HEADERS}",
        f'{_ENVOY}$details $_ "$_" {_ENVOY_REPLY}{_ENVOY_HEADERS}{_ISTIO_PEERS}',
        f'{_ENVOY}"$_" "$_" {_ENVOY_REPLY}{_ENVOY_HEADERS}{_ISTIO_PEERS}',  # Istio with Mixer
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
