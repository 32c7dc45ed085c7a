"""The HTML pages: the report and the review. Their templates, styles and scripts are in `assets`."""

from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: object) -> str:
    """Values are escaped. In the template, `asset(name)` is the text of another file in `assets`."""
    files = PackageLoader(__name__, "assets")
    environment = Environment(loader=files, autoescape=True, undefined=StrictUndefined)
    return environment.get_template(template).render(
        version=version("turn-replay"), asset=lambda name: files.get_source(environment, name)[0], **values
    )
