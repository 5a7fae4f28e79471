import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accel_doctor.facts.host import Identity
from accel_doctor.report import markdown
from accel_doctor.report.redact import redact
from tests.machines import Machine, judge, uuid

IDENTITY = Identity(
    ("mei",), ("/data/admin",), ("gpu-node-7.lab.example", "gpu-node-7"), ("hunter2!x",)
)


def scrub(text, identity=IDENTITY, **captures):
    return redact({"text": text, "captures": captures}, identity)["text"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/mei/venv owned by mei", "/home/<user-1>/venv owned by <user-1>"),
        ("/home/bob/a:/home/eve/b, says Bob", "/home/<user-1>/a:/home/<user-2>/b, says <user-1>"),
        ("/scratch/mei_env and meiosis", "/scratch/<user-1>_env and meiosis"),
        (r"C:\Users\Li Wei\venv", r"C:\Users\<user-1>\venv"),
        ("/home/张三/env", "/home/<user-1>/env"),
        ("/data/admin/env for admin", "/data/<user-1>/env for admin"),
        ("on gpu-node-7", "on <host-1>"),
        ("connect to 10.1.2.3:29500 failed", "connect to <address-1>:29500 failed"),
        ("fe80::1ff:fe23:4567 and 00:1a:2b:3c:4d:5e", "<address-1> and <address-2>"),
        ("https://bob:pw@mirror.example/simple", "https://<secret-1>@<host-1>/simple"),
        ("mail bob@example.org", "mail <address-1>"),
        ("/opt/hf_abcdefghijklmnopqrstuvwx/lib", "/opt/<secret-1>/lib"),
        ("api_key=abc123 password: swordfish", "api_key=<secret-1> password: <secret-2>"),
        ('token = "a b" and login(key="c")', 'token = "<secret-1>" and login(key="<secret-2>")'),
        ('{"api_key" : "abc"}', '{"api_key" : "<secret-1>"}'),
        ("docker login -u me -p abc", "docker login -u me -p <secret-1>"),
        ("Authorization: Basic YTpi", "Authorization: Basic <secret-1>"),
        ("https://bob:a/b@c@mirror.example/simple", "https://<secret-1>@<host-1>/simple"),
        ('File "a.py", line 1\n    f("abc")  # d', 'File "a.py", line 1\n    f("…")'),
        (r"c:\users\lin\a and /gpfs/users/eve", r"c:\users\<user-1>\a and /gpfs/users/<user-2>"),
        ("n1:7:7 [0] NCCL WARN n1, not n17", "<host-1>:7:7 [0] NCCL WARN <host-1>, not n17"),
        ("Linux gpu-12.lab 5.4.0 on gpu-12", "Linux <host-1> 5.4.0 on <host-2>"),
        ("login with hunter2!x", "login with <secret-1>"),
    ],
)
def test_what_goes(text, expected):
    assert scrub(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Driver Version: 5.0.21.21",
        "nvidia-curand-cu12==10.3.9.90",
        "/opt/cudnn-8.9.7.29/lib/libcudnn.so.8.9.7.29",
        "the GPU at 0000:17:00.0, at 12:30:45",
        "undefined symbol: _ZN3c104cuda29c10_cuda_check_implementationEiPKcS2_ib in c10::Error",
        "--index-url https://download.pytorch.org/whl/cu126",
        "a GPU- UUID, GPU-first",
        "KeyError: 'label' and invalid load key, 'v'",
    ],
)
def test_what_stays(text):
    assert scrub(text) == text


def test_a_version_known_from_a_capture_is_no_address_anywhere():
    assert scrub("has 5.0.21.21", smi={"driver_version": "5.0.21.21"}) == "has 5.0.21.21"


def test_an_account_named_like_a_vendor_leaves_the_report_intact():
    live = Machine().python(executable="/home/nvidia/bin/python").cpu_torch().diagnose()
    shared = redact(live, Identity(users=("nvidia",), hosts=("torch",)))
    assert "/home/nvidia" not in json.dumps(shared)
    assert (shared["devices"][0]["vendor"], judge(shared["captures"]).ids) == ("nvidia", live.ids)


@pytest.mark.parametrize(
    "mask", [uuid(1), uuid(1)[:9], "GPU-aaaa", f"{uuid(1)},{uuid(1)[:8]}", uuid(1)[4:]]
)
def test_uuids_go_and_masks_keep_their_meaning(mask):
    live = Machine().env(CUDA_VISIBLE_DEVICES=mask).cuda_fails(802).diagnose()
    shared = redact(live, Identity())
    assert "f1c" not in json.dumps(shared)
    again = judge(shared["captures"])
    assert (again.ids, again.device_field("logical_index")) == (
        live.ids,
        live.device_field("logical_index"),
    )


def test_no_redact_keeps_names_but_never_secrets():
    report = redact({"text": "/home/mei hunter2!x"}, IDENTITY, keep_names=True)
    assert report == {"text": "/home/mei <secret-1>", "redacted": False}


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.from_regex(r"zq[a-z]{3,8}", fullmatch=True),
    st.from_regex(r"Xk[A-Za-z0-9]{10,20}", fullmatch=True),
    st.sampled_from(["{}", "/x/{}/y", "'{}'", "a={};", "({})", "\n{}\n", "é{}é"]),
)
def test_a_planted_name_or_secret_reaches_neither_format(name, secret, frame):
    planted = f"{frame.format(name)} {frame.format(secret)}"
    live = Machine().env(LD_LIBRARY_PATH=planted).import_fails(f"OSError: {planted}").diagnose()
    shared = redact(live, Identity(users=(name,), secrets=(secret,)))
    written = json.dumps(shared) + markdown.render(shared)
    assert name not in written
    assert secret not in written
    assert judge(shared["captures"]).ids == live.ids


def test_ten_thousand_names_each_get_their_own_alias():
    text = scrub("\n".join(f"/home/u{n}/a of u{n}" for n in range(10_000)))
    assert text.split("\n") == [f"/home/<user-{n}>/a of <user-{n}>" for n in range(1, 10_001)]
