"""What CentOS 7's systemd 219 makes of the unit, by the rules of its load-fragment.c."""

from pathlib import Path

UNIT = Path(__file__).resolve().parents[2] / "packaging/xprof.service.in"
SETTINGS = [line.split("=", 1) for line in UNIT.read_text().splitlines() if line[:1].isalpha()]

# A new setting must be looked up there, and added to one of these.
KNOWN = set("""Description Documentation After Type ExecStart ExecStartPre ExecReload ExecStopPost
    KillMode WatchdogSec Restart RestartSec RestartPreventExitStatus UMask LimitMEMLOCK
    CapabilityBoundingSet NoNewPrivileges SystemCallArchitectures SystemCallFilter
    SystemCallErrorNumber ProtectSystem ProtectHome DevicePolicy DeviceAllow PrivateNetwork
    RestrictAddressFamilies FileDescriptorStoreMax WantedBy""".split())
SKIPPED_HARMLESSLY = set("""StateDirectory StateDirectoryMode ReadWritePaths ProtectControlGroups
    ProtectHostname ProtectClock PrivateMounts IPAddressDeny RestrictNamespaces RestrictRealtime
    RestrictSUIDSGID LockPersonality MemoryDenyWriteExecute NotifyAccess""".split())


def values(name):
    return [value for key, value in SETTINGS if key == name]


def test_each_setting_has_been_considered():
    """RuntimeDirectory is in neither: 219 cannot be told to preserve the guardians' files."""
    assert {key for key, _ in SETTINGS} == KNOWN | SKIPPED_HARMLESSLY


def test_the_filter_is_no_list_of_allowed_calls_whose_groups_would_be_skipped():
    first, *_ = filters = values("SystemCallFilter")
    refused = {word for value in filters if value[0] == "~" for word in value[1:].split()}

    assert first[0] == "~" and {"mount", "init_module", "reboot", "ptrace"} <= refused


def test_something_is_left_where_a_value_is_skipped():
    assert values("ProtectSystem") == ["full", "strict"]
    for line in values("CapabilityBoundingSet"):
        assert set(line.split()) - {"CAP_PERFMON", "CAP_CHECKPOINT_RESTORE", "CAP_BPF"}
    assert "CAP_SYS_ADMIN" in " ".join(values("CapabilityBoundingSet"))
    assert all(value[0] in '"/' for name in ("ExecStart", "ExecStopPost") for value in values(name))
