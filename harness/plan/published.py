"""What `replay --published` stands for."""

from dataclasses import fields, replace

from harness.errors import BadInput
from harness.plan.options import AnalyzerOptions, ReplayOptions

_PUBLISHED = ReplayOptions(
    scenarios="ami160",
    model="published",
    baseline="stock-fp32",
    analyzer=("far10", "far15", "far15+far15_gen30"),
)
# These change how long the run takes, but not what a silence is asked to do.
_FREE = ("limit", "cadence")


def as_published(options: ReplayOptions) -> ReplayOptions:
    """The authors' four rows. A flag that would make them other rows is refused."""
    fixed = {f.name: getattr(_PUBLISHED, f.name) for f in fields(AnalyzerOptions) if f.name not in _FREE}
    for name, value in fixed.items():
        given = getattr(options, name)
        if (tuple(given) if isinstance(given, list) else given) not in (value, getattr(ReplayOptions, name)):
            flag = f"--{name.replace('_', '-')}"
            raise BadInput(f"--published uses the authors' settings, so it can't take {flag}; leave one out")
    return replace(options, **fixed)
