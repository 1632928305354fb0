"""JSON Schemas of the files that people edit, for editors. The readers check more than these."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from ..description import PATTERNS

Schema = dict[str, Any]

FOLDER = "schemas"
TABLE_SCHEMA, PACKAGE_SCHEMA = "archtable-archs.json", "archtable-package.json"
TRIALS_SCHEMA = "archtable-trials.json"

# An editor takes 12.8 for a number, and 90a for text.
_VALUE: Schema = {"type": ["string", "number"]}


def schema_files() -> dict[str, bytes]:
    head = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Written by `archtable generate`.",
    }
    schemas = {TABLE_SCHEMA: _table(), PACKAGE_SCHEMA: _package(), TRIALS_SCHEMA: _trials()}
    return {
        f"{FOLDER}/{name}": (json.dumps(head | schema, indent=1) + "\n").encode()
        for name, schema in schemas.items()
    }


def _table() -> Schema:
    needs = _list("Features that a target must have, such as bf16-mma.")
    group = _object(
        "A kernel group, compiled from csrc/GROUP.",
        needs=needs,
        tuned_for=_list("The capabilities that it was tuned on."),
        adds_to=_value("The group that it speeds up."),
        first_toolkit=_value("Older toolkits leave it out."),
        flags=_list("More arguments for nvcc."),
    )
    file_rule = _object(
        "The sources whose path ends like this, such as *_sm90.cu.",
        ["needs"],
        needs=_list("Features, a lowest capability (8.9), or the only targets (sm_90a/sm_100a)."),
    )
    row = _object(
        "What a package needs of a GPU, and what it is built for.",
        groups=_rows("Its kernel groups, best first. Someone else's package has none.", group),
        toolkits=_list("Those of build.toolkits that it is built with."),
        targets=_list("In place of build.targets."),
        needs=needs,
        files=_rows("For someone else's package: what the files that match need.", file_rule),
        platforms=_list("In place of build.platforms."),
        python=_list("Release series, such as 3.13."),
        pytorch=_list("Release series, such as 2.10."),
        support_note=_value("A paragraph of Markdown for the support page."),
        on_request={"type": "boolean", "description": "Built only by name, or with --all."},
        rebuilds=_rows("Kept by archtable.", _VALUE),
    )
    return _object(
        "Which GPU code each CUDA toolkit builds.",
        ["format", "build", "packages"],
        format={"enum": [1, "1"]},
        build=_object(
            "What the channel builds.",
            ["toolkits", "targets", "platforms", "gcc", "glibc"],
            toolkits=_list("CUDA versions, such as 12.9."),
            targets=_list("Such as sm_90a or compute_90. A toolkit builds those that it has."),
            platforms=_list("Such as linux-64."),
            gcc=_value("The host compiler's major version."),
            minimum=_list("The oldest update of a toolkit that may be used, such as 13.2.2."),
            glibc=_value("The oldest glibc that the packages load on."),
        ),
        packages=_rows("A row for each package.", row),
        support_page=_value("Where the support page goes."),
        **_facts(),
    )


def _facts() -> dict[str, Schema]:
    feature = _object(
        "Either from a capability on, or only on some targets.",
        only=_list("Targets."),
        **{"from": _value("A capability.")},
    )
    toolkit = _object(
        "A toolkit, as it differs from the one before.",
        driver=_value("Its own Linux driver."),
        ptx=_value("Its PTX version."),
        gcc=_value("The newest gcc that it takes."),
        updates=_list("The last number of nvcc's release in each update, from X.Y.0 on."),
        adds=_list("Targets."),
        drops=_list("Targets."),
    )
    span = _object("Driver branches.", ["first"], first=_VALUE, last=_VALUE)
    wheel = _object(
        "What pip installs for that release.",
        ["cuda", "targets"],
        cuda=_VALUE,
        targets=_list("Its targets."),
        **{"with": _rows("The releases that are built against it.", _VALUE)},
    )
    return {
        "features": _rows("Hardware features.", feature),
        "toolkits": _rows("CUDA toolkits, by version.", toolkit),
        "assembler_fault": _object(
            "Which ptxas releases miscompile divergent branches, and for which GPUs.",
            ["from_toolkit", "from_gpu", "fixed_in"],
            from_toolkit=_VALUE,
            from_gpu=_VALUE,
            fixed_in=_VALUE,
        ),
        "concat_from": _value("The first toolkit whose nvcc has --concat."),
        "gpus": _rows("Product names, by capability.", _list("The best known first.")),
        "datacenter": _list("The GPUs on which cuda-compat works."),
        "compat_branches": _list("The driver branches on which NVIDIA supports cuda-compat."),
        "choosers": _list("Libraries that choose among their own kernels, by their path's end."),
        "drivers": _rows("The drivers that know each capability.", span),
        "jetson": _rows("The first toolkit whose desktop cubins each runs, or never.", _VALUE),
        "renamed": _rows("Capabilities that got a new number.", _VALUE),
        "generations": _rows("Names that stand for several targets.", _list("Targets.")),
        "pytorch": _object(
            "Facts about PyTorch.",
            wheels=_rows("By release.", wheel),
            late_targets=_rows("The first release whose builder takes each, or never.", _VALUE),
            lists=_rows("Its named lists.", _list("Targets.")),
        ),
    }


def _package() -> Schema:
    def specs(meaning: str) -> Schema:
        return _list(meaning, _text("spec"))

    return _object(
        "What a maintainer decides about a package. Its needs of a GPU are in archs.yaml.",
        ["format"],
        format={"enum": [1, "1"]},
        version=_value("Of someone else's package."),
        summary=_value("One line."),
        home=_text("url", "Its home page."),
        license=_value("An SPDX expression."),
        license_files=_list("Paths in the source.", _text("path")),
        source=_object(
            "Of someone else's package.",
            index=_text("name", "Its name on pip's index."),
            git=_text("repository", "A repository."),
            url=_text("url", "A source archive."),
            path=_text("path", "An archive or a folder, from this file's folder."),
            sha256=_text("sha256", "Of the archive."),
            ref=_value("The tag or branch that the commit was taken from."),
            commit=_text("commit", "What is built."),
            submodules=_list("Those to bring. Without this key, all.", _text("subfolder")),
            subdirectory=_text("subfolder", "The folder that is built."),
        ),
        patches=_list("Paths from this file's folder, in order.", _text("path")),
        requirements=_object(
            "Conda specs. Compilers, CUDA, Python and PyTorch follow from the table.",
            build=specs("Programs that run during the build."),
            host=specs("What it is built against."),
            headers_only=specs("As host, but not needed at run time."),
            run=specs("What it needs once installed."),
            pip=_list("For its wheel: what the project needs but does not tell pip.", _text("pip")),
        ),
        build=_object(
            "Build switches.",
            env=_rows("Environment variables.", {"type": ["string", "number", "boolean"]}),
            options=_list("More arguments for pip or CMake.", _text("setting")),
            force={"type": "boolean", "description": "Ignore the project's lowest targets."},
            compiles_at_run_time={"type": "boolean", "description": "It holds no GPU code."},
        ),
        imports=_list("Modules that the post-build test imports, in order.", _text("module")),
        entry_points=_list("Commands.", _text("entry_point")),
        overrules=_list(
            "Where this file is meant to differ from the built wheel's metadata: version, "
            "license, python, or a requirement's name.",
            _text("name"),
        ),
    )


def _trials() -> Schema:
    trial = _object(
        "A build that was made and audited.",
        ["version", "as", "cuda", "targets"],
        version=_value("The package's."),
        **{"as": {"enum": ["conda", "wheel"]}},
        cuda=_value("The toolkit, such as 12.9."),
        pytorch=_value("A release series, such as 2.10."),
        targets=_list("Such as sm_90a."),
        checked_on=_value("The GPU on which its check passed, or CPU."),
    )
    return _object(
        "What has been built of each package on request.",
        ["format", "packages"],
        format={"enum": [1, "1"]},
        packages=_rows("By name.", _list("Its builds.", trial)),
    )


def _object(meaning: str, required: Sequence[str] = (), /, **keys: Schema) -> Schema:
    return {
        "description": meaning,
        "type": ["object", "null"],
        "properties": keys,
        "required": list(required),
        "additionalProperties": False,
    }


def _rows(meaning: str, row: Schema) -> Schema:
    return {"description": meaning, "type": ["object", "null"], "additionalProperties": row}


def _list(meaning: str, item: Schema = _VALUE) -> Schema:
    return {"description": meaning, "type": ["array", "null"], "items": item}


def _value(meaning: str) -> Schema:
    return {"description": meaning, **_VALUE}


def _text(kind: str, meaning: str = "") -> Schema:
    pattern, what = PATTERNS[kind]
    return {
        "description": meaning or f"Write {what}.",
        "type": "string",
        "pattern": f"^(?:{pattern})$",
    }
