"""Reads from the shapes of a model's inputs how many bands it takes, and where it has its dates."""

from wgnn.model import Model, Port

_TIME_NAMES = ("t", "time", "times", "timesteps", "time_steps", "date", "dates", "frames", "num_frames", "sequence")


def required(model: Model) -> list[Port]:
    return [port for port in model.inputs if not port.optional]


def fixed_sizes(port: Port) -> list[int | None]:
    return [size if isinstance(size, int) and size > 0 else None for size in port.shape or ()]


def channels_last(sizes: list[int | None], channels: str | None) -> bool:
    """For the three sizes of an image. Its two sides are alike, or else longer than its channels are many."""
    first, middle, last = sizes
    if channels:
        return channels == "last"
    if first and last:
        return middle != last and (middle == first or last < first)
    return bool(last and not middle)


def _bands_of(port: Port, channels: str | None) -> int | None:
    sizes = fixed_sizes(port)
    if len(sizes) == 2:
        return sizes[1]
    if len(sizes) not in (4, 5):
        return None
    dates, image = sizes[1] if len(sizes) == 5 else 1, sizes[-3:]
    each = image[2 if channels_last(image, channels) else 0]
    return dates * each if dates and each else None


def bands_taken(model: Model, channels: str | None) -> int | None:
    """In all its inputs, where that is plain from their shapes."""
    counts = [_bands_of(port, channels) for port in required(model)]
    return sum(filter(None, counts)) if counts and all(counts) else None


def find_time_axis(model: Model, bands: int, dates: int | None, channels: str | None) -> int | None:
    """None if no input has one. dates is how many the files suggest."""
    for port in required(model):
        sizes = fixed_sizes(port)
        if len(sizes) not in (3, 5):
            continue
        assert port.shape is not None
        named = [axis for axis in (1, 2) if str(port.shape[axis]).lower() in _TIME_NAMES]
        first, second = sizes[1:3]
        is_series_of_pixels = sizes[0] in (None, 1) and bands > 1 and (first or 0) * (second or 0) == bands
        if len(sizes) == 3 and not named and not is_series_of_pixels:
            continue  # An image without a batch.
        if named:
            return named[0]
        if 1 in (first, second) or (len(sizes) == 5 and channels_last(sizes[2:], channels)):
            return 1
        fitting = [1, 2]
        if dates:
            orders = {1: (first, second), 2: (second, first)}
            fitting = [axis for axis, (t, c) in orders.items() if t in (dates, None) and c in (bands // dates, None)]
        if len(fitting) != 1:
            fitting = [axis for axis in (1, 2) if sizes[axis] is None]
        if len(fitting) != 1:
            raise ValueError(
                f"input {port.name!r} has the shape {list(port.shape)}, which does not tell its dates from its bands; "
                "give --time-axis 1 for [batch, date, band, ...], or 2 for [batch, band, date, ...]"
            )
        return fitting[0]
    return None
