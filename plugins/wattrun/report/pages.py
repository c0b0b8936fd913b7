"""The templates behind every page. Whatever they are given is escaped."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from wattrun.report import units, wording


def render_page(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def _path(text: str) -> Markup:
    """A line may end after any slash, so that no folder's name is split."""
    return Markup("/<wbr>").join(text.split("/"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("wattrun.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    formats = units.number, units.joules, units.watt_hours, units.watts, units.grams, units.dollars, units.seconds
    environment.filters.update(
        {function.__name__: function for function in (*formats, units.percent, units.score, units.unbroken)}
    )
    environment.filters.update(flat_settings=units.flat_settings, moment=units.moment, path=_path)
    environment.globals.update(say=wording)
    return environment
