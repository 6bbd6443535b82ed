"""A pytest plugin that writes every claim, its tolerance and its measured value to one page."""

import os
import platform
from collections import Counter, defaultdict
from datetime import date
from importlib.metadata import version
from pathlib import Path

import jax
from jinja2 import Template

from verification.claims import KINDS

_PACKAGES = "netcs-jax", "jax", "numpy", "xarray", "tigramite", "scikit-learn", "statsmodels"


class Page:
    def __init__(self, path, profile):
        self.path, self.profile, self.claims = Path(path), profile, {}

    def pytest_runtest_logreport(self, report):
        file, name = report.nodeid.split("::", 1)
        title, _, case = name.removeprefix("test_").partition("[")
        claim = self.claims.setdefault(
            report.nodeid,
            {
                "kind": next((kind for kind in KINDS if kind in report.keywords), "invariant"),
                "title": title.replace("_", " ").capitalize(),
                "case": case.removesuffix("]"),
                "file": file,
                "outcome": "holds",
                "reason": "",
            },
        )
        claim["measured"] = dict(report.user_properties).get("measured", [])
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            claim |= {
                "outcome": "fails",
                "reason": (crash.message if crash else report.longreprtext)[:400],
            }
        elif report.skipped:
            claim |= {"outcome": "skipped", "reason": report.longrepr[2].removeprefix("Skipped: ")}

    def pytest_sessionfinish(self, exitstatus):
        by_kind = defaultdict(list)
        for _, claim in sorted(self.claims.items()):
            by_kind[claim["kind"]].append(claim)
        template = Template(
            Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True
        )
        device = jax.devices()[0].device_kind
        page = template.render(
            kinds={title: by_kind[kind] for kind, title in KINDS.items() if by_kind[kind]},
            counts=Counter(claim["outcome"] for claim in self.claims.values()),
            others=[claim for claim in self.claims.values() if claim["outcome"] != "holds"],
            complete=exitstatus in (0, 1),
            profile=self.profile,
            date=date.today(),
            machine=f"Python {platform.python_version()}, {os.cpu_count()} cores, {device}",
            versions=", ".join(f"{name} {version(name)}" for name in _PACKAGES),
        )
        self.path.write_text(page, encoding="utf-8")
