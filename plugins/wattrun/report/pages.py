"""The templates behind every page. Whatever they are given is escaped."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from wattrun.report import units, wording


def render_page(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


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
    environment.filters.update(flat_settings=units.flat_settings, moment=units.moment)
    environment.globals.update(say=wording)
    return environment
