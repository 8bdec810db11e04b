from blake3 import blake3

from paths import ROOT


def test_the_code_of_the_messages_is_up_to_date():
    listed = (ROOT / "crates/base/generated/sources.b3").read_text("utf-8").splitlines()
    found = {
        f"{blake3(path.read_text('utf-8').encode()).hexdigest()}  {path.name}"
        for path in (ROOT / "proto").glob("*.proto")
    }
    assert set(listed) == found, "run `make messages`"
