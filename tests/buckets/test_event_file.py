from semicot_jax.workdir.event_file import EventFile, Point
from semicot_jax.workdir.workdir import Workdir
from tests.curves import curves


def test_an_object_only_grows_and_a_resumed_run_repeats_no_step(server, bucket, tmp_path):
    def stored():
        names = sorted(server.under("run/"))
        return {name.rpartition("/")[2]: server.objects[name].data for name in names}

    points = [Point(step, 100.0, {"loss": step}) for step in range(3)]
    (events := EventFile(Workdir(bucket / "run"), "student")).write(points[:1])
    ((name, first),) = stored().items()
    events.write(points)
    assert first != stored()[name]
    assert stored()[name].startswith(first)  # TensorBoard reads on from its offset

    resumed = EventFile(Workdir(bucket / "run"), "student")
    assert resumed.read() == (points, "")
    resumed.write(points[:2])
    for name, content in stored().items():
        (tmp_path / name).write_bytes(content)
    assert curves(tmp_path) == {"loss": [(0, 0), (1, 1)]}
