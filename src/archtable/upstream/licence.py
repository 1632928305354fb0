"""A source's licence files, and the SPDX name of its licence."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from .metadata import Metadata
from .native import VENDORED, files_in
from .texts import text_of

# How each text starts, and how long it is at most. More text may be more terms. The GPLs are left
# out: theirs does not say whether later versions apply.
_BSD = "redistribution and use in source and binary forms"
_TEXTS = {
    "Apache-2.0": (r"apache license,? version 2\.0", 10_500),
    "MIT": (r"permission is hereby granted, free of charge, to any person obtaining a copy", 1_060),
    "MPL-2.0": (r"mozilla public license,? version 2\.0", 16_500),
    "BSD-3-Clause": (rf"{_BSD}(?=.*endorse or promote)(?!.*advertising)", 1_550),
    "BSD-2-Clause": (rf"{_BSD}(?!.*endorse or promote)", 1_300),
}
_HEADING = re.compile(
    r"(?im)^\W*((copyright|\(c\)|©).*|all rights reserved"
    r"|(the )?(mit|bsd)\b[\w \"(),-]{0,30}|licen[cs]e)\W*$"
)
# A line that only says whose licence follows.
_NEXT_LICENCE = re.compile(r"(?im)^(?:adapted |taken )?from [\w .-]{1,40}:? https?://\S+\s*$")
_MAIN_FILE = r"(?i)(licen[cs]e|copying)([._-](txt|md|rst|mit|apache|bsd|a?l?gpl)[\w.-]*)?"


def licence_files(top: Path, folder: Path, patterns: list[str] | None) -> list[Path]:
    """Those that the metadata names, and the usual ones. A subfolder may have none of its own."""
    usual = r"(?i)(licen[cs]e|copying|notice)[\w.-]*"
    named = (glob.glob(each, root_dir=folder, recursive=True) for each in patterns or [])
    found = [Path(os.path.normpath(folder / name)) for names in named for name in sorted(names)]
    for place in (folder, *folder.parents):
        found += [p for p in sorted(place.iterdir()) if re.fullmatch(usual, p.name, re.ASCII)]
        found = [path for path in found if path.is_relative_to(top) and path.is_file()]
        if found or place == top:
            break
    return list(dict.fromkeys(found))


def bundled_licence_files(folder: Path) -> list[Path]:
    """Of the libraries that it holds a copy of, whose code ends up in the package too."""
    return [
        folder / path
        for path in files_in(folder)
        if path.parent.parent.name in VENDORED and re.fullmatch(_MAIN_FILE, path.name)
    ]


def spdx_name(about: Metadata, files: list[Path]) -> str | None:
    """None unless the metadata, or else a text that agrees with it, leaves no doubt."""
    stated = about.licence or ""
    try:
        return canonicalize_license_expression(stated)
    except InvalidLicenseExpression:
        pass
    claims = [each for each in about.classifiers or [] if each.startswith("License ::")]
    if len(stated) > 200:
        texts = [stated]
    else:
        claims += [stated] * bool(stated)
        main = [path for path in files if re.fullmatch(_MAIN_FILE, path.name)]
        nearest = min((len(path.parts) for path in main), default=0)
        texts = [text_of(path) for path in main if len(path.parts) == nearest]
    names = {_name_of(part) for text in texts for part in _NEXT_LICENCE.split(text)}
    if len(names) != 1 or not (name := names.pop()):
        return None
    family = name.partition("-")[0].replace("MPL", "(MPL|Mozilla)")
    agreeing = rf"(?i)(?!.*(\b(and|or|with|non)\b|[+&])).*\b{family}"
    return name if all(re.match(agreeing, claim) for claim in claims) else None


def _name_of(text: str) -> str | None:
    # A line of the terms themselves may start with "copyright" too, which only shortens them.
    terms = " ".join(_HEADING.sub("", text).lower().split()).lstrip("#*=-_ ")
    fitting = (
        n for n, (start, most) in _TEXTS.items() if len(terms) <= most and re.match(start, terms)
    )
    return next(fitting, None)
