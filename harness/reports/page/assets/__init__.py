"""The templates, styles and scripts of the HTML pages."""

from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: object) -> str:
    """Values are escaped. In the template, `asset(name)` is the text of another file here."""
    files = PackageLoader(__name__, "")
    environment = Environment(loader=files, autoescape=True, undefined=StrictUndefined)
    return environment.get_template(template).render(
        version=version("turn-replay"), asset=lambda name: files.get_source(environment, name)[0], **values
    )
