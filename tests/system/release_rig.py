"""What record_release.py and test_releases.py share."""

import re

from rig import ROOT

RELEASES = ROOT / "tests/data/releases"


def flags_by_command(user):
    names = re.findall(r"^  (\w+(?: \w+)?)  ", user("--help").stdout, re.MULTILINE)
    pages = {name: user(*name.split(), "--help").stdout for name in names}
    return {
        name: re.findall(r"(?:^  |, )(--?[\w-]+)", page.partition("\nFlags\n")[2], re.MULTILINE)
        for name, page in pages.items()
    }
