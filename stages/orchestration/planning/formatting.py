"""Format forecasts as text."""

from collections.abc import Sequence

from .forecast import Action, Forecast

HEADINGS = {
    Action.RUN: "Will run, unless DVC's cache has the result",
    Action.MAY_RUN: "Will run if an earlier stage's outputs change",
}


def format_seconds(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def format_forecasts(forecasts: Sequence[Forecast]) -> str:
    if not forecasts:
        return "Nothing to do."
    name_width, sections = max(len(forecast.name) for forecast in forecasts), []
    for action, heading in HEADINGS.items():
        if rows := [_format_row(forecast, name_width) for forecast in forecasts if forecast.action == action]:
            sections.append("\n".join([f"{heading} ({len(rows)}):", *rows]))
    sections.append(_format_estimate(forecasts))
    return "\n\n".join(sections)


def _format_row(forecast: Forecast, name_width: int) -> str:
    duration, reason = forecast.duration, forecast.reason
    time_text = "unknown"
    if duration:
        time_text = format_seconds(duration.seconds)
        if duration.arguments != forecast.arguments:
            reason += f" (timed on {'-'.join(duration.arguments)})"
    return f"  {forecast.name:<{name_width}}  {time_text:>7}  {reason}"


def _format_estimate(forecasts: Sequence[Forecast]) -> str:
    seconds = {forecast.name: forecast.duration.seconds for forecast in forecasts if forecast.duration}
    if not seconds:
        return "No estimate: none of these stages has run in this project with its current settings."
    finish_times: dict[str, float] = {}
    for forecast in forecasts:
        start_time = max((finish_times.get(name, 0) for name in forecast.upstream_names), default=0)
        finish_times[forecast.name] = start_time + seconds.get(forecast.name, 0)
    text = (
        f"From recorded durations, if all of these run: {format_seconds(sum(seconds.values()))} one at a "
        f"time, or {format_seconds(max(finish_times.values()))} with a device for each independent stage."
    )
    if unknown_count := len(forecasts) - len(seconds):
        text += (
            f"\nThat omits {unknown_count} of {len(forecasts)} stages, which have not run in this project "
            "with their current settings."
        )
    return text
