"""One file of a folder is put back from an older copy."""

from hocket_actors import open_runtime


async def shout(turn):
    return turn.text.upper()


async def test_an_old_mail_database_doubles_no_result(tmp_path):
    async with open_runtime(tmp_path, shout):
        pass
    backup = (tmp_path / "mail.sqlite").read_bytes()
    async with open_runtime(tmp_path, shout) as root:
        await root.wait(await root.spawn("a", "hi"))
        read = await root.read_mail()
    (tmp_path / "mail.sqlite").write_bytes(backup)
    async with open_runtime(tmp_path, shout) as root:
        assert await root.read_mail() == () == await root.unread("/root")
        assert tuple((await root.history("/root")).mail) == read


async def test_an_old_marker_repeats_no_id(tmp_path):
    async with open_runtime(tmp_path, shout) as root:
        await root.wait(await root.spawn("a", "first"))
    backup = (tmp_path / "hocket.json").read_bytes()
    for text in "second", "third":
        async with open_runtime(tmp_path, shout) as root:
            await root.follow_up("a", text)
            assert (await root.wait("a"))["a"].text == text.upper()
        (tmp_path / "hocket.json").write_bytes(backup)
    for name in "b", "c":
        async with open_runtime(tmp_path, shout) as root:
            await root.wait(await root.spawn(name, "go"))
        (tmp_path / "hocket.json").write_bytes(backup)
