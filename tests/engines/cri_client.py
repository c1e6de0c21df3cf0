"""A client of the CRI that containerd serves, with requests and replies as dictionaries."""

import contextlib
import re
import zlib
from pathlib import Path

import grpc
import websocket
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

GZIP_HEADER = rb"\x1f\x8b\x08\x00\x00\x00\x00\x00"


def load_service():
    """Debian has no package of the CRI's definition, but containerd holds it, compressed."""
    program = Path("/usr/bin/containerd").read_bytes()
    for match in re.finditer(GZIP_HEADER, program):
        with contextlib.suppress(zlib.error):
            data = zlib.decompressobj(wbits=31).decompress(
                program[match.start() : match.end() + 65536]
            )
            if b".runtime.v1.RunPodSandboxRequest" in data:
                definition = descriptor_pb2.FileDescriptorProto.FromString(data)
                # It imports only options for the generator of Go code.
                definition.ClearField("dependency")
                pool = descriptor_pool.DescriptorPool()
                pool.Add(definition)
                return pool.FindServiceByName("runtime.v1.RuntimeService")
    raise LookupError("containerd holds no definition of runtime.v1")


SERVICE = load_service()
MESSAGES = message_factory.MessageFactory(SERVICE.file.pool)
CHANNEL = grpc.insecure_channel("unix:///run/containerd/containerd.sock")


def call(name, **fields):
    """Calls a method of the runtime service. In the reply, bytes are in base64."""
    method = SERVICE.methods_by_name[name]
    request = json_format.ParseDict(fields, MESSAGES.GetPrototype(method.input_type)())
    send = CHANNEL.unary_unary(f"/{SERVICE.full_name}/{name}")
    reply = MESSAGES.GetPrototype(method.output_type).FromString(
        send(request.SerializeToString(), timeout=60)
    )
    return json_format.MessageToDict(
        reply, including_default_value_fields=True, preserving_proto_field_name=True
    )


def forward(pod, port, request):
    """Sends bytes to a pod's port as `kubectl port-forward` does, and returns all of the answer."""
    url = call("PortForward", pod_sandbox_id=pod, port=[port])["url"]
    stream = websocket.create_connection(
        url.replace("http", "ws", 1), subprotocols=["v4.channel.k8s.io"], timeout=30
    )
    # A message starts with its channel, of data or of errors, and each channel with the port.
    channels = [b"", b""]
    with contextlib.closing(stream):
        stream.send_binary(b"\0" + request)
        while message := stream.recv():
            channels[message[0]] += message[1:]
    answer, error = (channel[2:] for channel in channels)
    if error:
        raise ConnectionError(error.decode())
    return answer
