"""Parses a timeline with Perfetto's own definitions, and prints its slices as JSON."""

import json
import sys
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

trace = Trace.FromString(Path(sys.argv[1]).read_bytes())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, "it has fields that Perfetto does not know"

tracks, begun, latest, slices = {}, {}, {}, []
for packet in trace.packet:
    assert packet.trusted_packet_sequence_id
    if packet.HasField("track_descriptor"):
        tracks[packet.track_descriptor.uuid] = packet.track_descriptor
        continue
    event, track = packet.track_event, tracks[packet.track_event.track_uuid]
    assert packet.timestamp >= latest.get(track.uuid, 0), "slices overlap on a track"
    latest[track.uuid] = packet.timestamp
    if event.type == TrackEvent.TYPE_SLICE_BEGIN:
        assert track.uuid not in begun
        begun[track.uuid] = packet
        continue
    assert event.type == TrackEvent.TYPE_SLICE_END
    begin = begun.pop(track.uuid)
    slices.append(
        {note.name: note.string_value for note in begin.track_event.debug_annotations}
        | {"name": begin.track_event.name, "ns": packet.timestamp - begin.timestamp}
        | {"track": track.name, "rank": tracks[track.parent_uuid].name}
    )
assert not begun
print(json.dumps(slices))
