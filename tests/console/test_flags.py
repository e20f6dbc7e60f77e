import re
from pathlib import Path

from samehand import connectors
from samehand.console.flags import without_flags


def test_advice_names_the_forms_field_and_its_value():
    assert without_flags("03/04/2024 is unclear: pass --date-order dmy or mdy.") == (
        "03/04/2024 is unclear: under “How to read the files”, set “Dates such as 03/04/2024” to"
        " day first or month first."
    )
    assert without_flags("pass --field time=NAME.").endswith("unusual names” to time=NAME.")


def test_all_of_the_readers_advice_is_reworded():
    folder = Path(connectors.__file__).parent
    sources = [
        path.read_text() for part in ("files", "formats") for path in folder.glob(f"{part}/*.py")
    ]
    advice = [
        line
        for text in sources
        for line in re.findall(r'^(?!.*""")(?!.*#).* --[a-z].*', text, re.MULTILINE)
    ]
    assert len(advice) > 5
    assert [line for line in advice if " --" in without_flags(line)] == []
