"""`perdure schedule`."""


def test_a_schedule_from_start_to_end(cli):
    when = "--cron '0 9 * * MON-FRI' --time-zone Asia/Tokyo --start 2020-01-01"
    cli(f"schedule set daily activity echo Ada {when} --paused")
    assert "0 9 * * 1-5" in cli("schedule list")

    backfill = "schedule backfill daily 2024-01-05T09:00 2024-01-08T09:00 --overlap allow_all"
    assert "for 2 of its times" in cli.error(backfill)
    cli(backfill, typed="yes\n")
    assert set(cli.statuses("activity")) == {f"daily-2024-01-0{day}T00:00:00Z" for day in (5, 8)}
    assert cli.json("activity show daily-2024-01-05T00:00:00Z")["input"] == ["Ada"]
    cli("schedule trigger daily")
    assert "Started daily-" in cli.err
    cli("schedule trigger daily")
    assert "Skipped" in cli.err
    assert not cli.json("schedule unpause daily")["paused"]
    cli("schedule pause daily --note audit")
    assert "audit" in cli("schedule show daily")
    cli("schedule delete daily --yes")
    assert cli.json("schedule list") == []


def test_a_schedule_that_never_matches_says_so(cli):
    cli("schedule set never workflow order --cron '0 0 30 2 *'")

    assert "no time in sight" in cli.err
    assert "5 to 7 fields" in cli.error("schedule set bad workflow order --cron daily")
