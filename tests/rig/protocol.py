"""The parts of Kafka's protocol that the rig's stand-in brokers share."""

from kafka.protocol.metadata import MetadataResponse

_UNKNOWN_TOPIC = 3


def receive(peer):
    size = int.from_bytes(_exactly(peer, 4))
    if size > 100 * 2**20:  # as Kafka does, which is what a TLS hello looks like to it
        raise EOFError
    return _exactly(peer, size)


def send(peer, message):
    peer.sendall(len(message).to_bytes(4) + message)


def respond(peer, response, version, correlation):
    """With one of kafka-python's protocol objects."""
    response.API_VERSION = version
    response.with_header(correlation)
    peer.sendall(response.encode(header=True, framed=True))


def metadata_for(request, sizes, server, ids=None):
    """Of a cluster that is this one server. `sizes` has each topic's number of partitions."""
    topic = MetadataResponse.MetadataResponseTopic
    names = list(sizes) if request.topics is None else [t.name for t in request.topics]
    topics = [
        topic(
            error_code=0 if name in sizes else _UNKNOWN_TOPIC,
            name=name,
            topic_id=(ids or {}).get(name),
            partitions=[
                topic.MetadataResponsePartition(
                    partition_index=i, leader_id=1, leader_epoch=0, replica_nodes=[1], isr_nodes=[1]
                )
                for i in range(sizes.get(name, 0))
            ],
        )
        for name in names
    ]
    me = MetadataResponse.MetadataResponseBroker(node_id=1, host=server.host, port=server.port)
    return MetadataResponse(brokers=[me], controller_id=1, cluster_id="rig", topics=topics)


def _exactly(peer, size):
    data = bytearray()
    while len(data) < size:
        if not (more := peer.recv(size - len(data))):
            raise EOFError
        data += more
    return bytes(data)
