"""Simulated instruments, each logged as a laboratory would: in its own units, and untidily.

The formulas are rough physics. None was made to have orthogonal columns.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from orthobook.arrays import Array
from orthobook.synthetic import DependentLatents, IndependentLatents

Readings = dict[str, Array]

_NOISE, _EMPTY = 0.03, 0.002  # of a sensor's spread; of the cells


def _thermistor(celsius: Array) -> Array:
    return 10_000 * np.exp(3950 * (1 / (celsius + 273) - 1 / 298))


def _motor(speed: Array, torque: Array, winding: Array) -> Readings:
    amps, ohms = torque / 0.1 + 0.5, 0.4 * (1 + 0.004 * (winding - 20))
    volts = 0.0105 * speed + amps * ohms
    electric = {"amps": amps, "volts": volts, "watts": amps * volts, "ohms": ohms}
    return electric | {"rpm": speed, "shake_g": (speed / 4000) ** 2, "ntc": _thermistor(winding)}


def _ocean_probe(celsius: Array, salt: Array, depth: Array) -> Readings:
    return {
        "conductivity": salt * (0.083 + 0.0027 * celsius),
        "pascals": 101_325 + 10_050 * depth,
        "sound": 1449 + 4.6 * celsius - 0.055 * celsius**2 + 1.34 * (salt - 35) + 0.016 * depth,
        "density": 1000 + 0.8 * salt - 0.07 * celsius - 0.005 * celsius**2 + 0.0045 * depth,
        "oxygen": 14.6 * np.exp(-0.024 * celsius - 0.0065 * salt),
        "ntc": _thermistor(celsius),
    }


def _battery(charge: Array, amps: Array, celsius: Array) -> Readings:
    ohms = 0.03 * np.exp(-(celsius - 25) / 40) * (1.3 - 0.3 * charge)
    return {
        "volts": 3.3 + 0.5 * charge + 0.4 * charge**3 - amps * ohms,
        "shunt_mV": 5 * amps,
        "milliohms": 1000 * ohms,
        "swelling_um": 80 * charge + 0.6 * celsius,
        "heat_W": amps**2 * ohms,
        "case_C": celsius + 0.1 * amps**2,
    }


def _solar_panel(light: Array, celsius: Array) -> Readings:
    amps = 0.009 * light * (1 + 0.0005 * (celsius - 25))
    volts = 38 - 0.12 * (celsius - 25) + 1.6 * np.log(light / 1000)
    electric = {"short_A": amps, "open_V": volts, "watts": 0.78 * amps * volts}
    return electric | {"pyranometer_uV": 12 * light, "back_C": celsius - 0.003 * light}


def _force_plate(x: Array, y: Array, newtons: Array) -> Readings:
    gains = {(1, 1): 1.0, (1, -1): 0.004, (-1, 1): 30.0, (-1, -1): 0.2}
    return {
        f"cell{i}": gain * newtons * (1 + east * x / 0.25) * (1 + north * y / 0.25) / 4
        for i, ((east, north), gain) in enumerate(gains.items())
    }


def _shaft_encoder(angle: Array, gap: Array, celsius: Array) -> Readings:
    field = 900 * (1 - 0.001 * celsius) / (1 + gap)
    halls = {f"hall{i}_mV": field * np.cos(angle - 2 * np.pi * i / 3) for i in range(3)}
    return halls | {"eddy_V": 1 - np.exp(-gap), "pt100": 100 + 0.385 * celsius}


def _gas_main(flow: Array, bars: Array, celsius: Array, hydrogen: Array) -> Readings:
    molar = 16 - 14 * hydrogen
    density = 12.03 * bars * molar / (celsius + 273)
    return {
        "turbine_Hz": 40 * flow,
        "orifice_Pa": 3 * density * flow**2,
        "kg_s": 0.03 * density * flow,
        "line_kPa": 100 * bars,
        "density": density,
        "sound": np.sqrt(10_900 * (celsius + 273) / molar),
        "conduction": 0.034 + 0.1 * hydrogen + 1e-4 * celsius,
        "pt100": 100 + 0.385 * celsius,
    }


def _gas_sensors(monoxide: Array, methane: Array, humidity: Array) -> Readings:
    films = [(2e5, 0.02, 1e-4), (3e4, 0.004, 1e-3), (8e3, 0.01, 5e-4), (9e5, 0.001, 2e-3)]
    return {
        f"film{i}_ohms": ohms * (1 + a * monoxide + b * methane) ** -0.6 * (1 - 0.003 * humidity)
        for i, (ohms, a, b) in enumerate(films)
    } | {"cell_nA": 2 * monoxide, "humidity_pF": 180 + 0.3 * humidity}


#: Each instrument's sensors, how many of its first factors are loops, and the factors' ranges.
INSTRUMENTS: dict[str, tuple[Callable[..., Readings], int, list[tuple[float, float]]]] = {
    "motor": (_motor, 0, [(1000, 4000), (0.2, 1.2), (30, 90)]),
    "ocean probe": (_ocean_probe, 0, [(4, 24), (30, 38), (0, 500)]),
    "battery": (_battery, 0, [(0.1, 0.95), (0.5, 6), (5, 45)]),
    "solar panel": (_solar_panel, 0, [(150, 1100), (10, 65)]),
    "force plate": (_force_plate, 0, [(-0.15, 0.15), (-0.15, 0.15), (500, 900)]),
    "shaft encoder": (_shaft_encoder, 1, [(0, 2 * np.pi), (0.5, 2), (0, 80)]),
    "gas main": (_gas_main, 0, [(4, 15), (20, 60), (0, 30), (0, 0.2)]),
    "gas sensors": (_gas_sensors, 0, [(10, 200), (100, 2000), (20, 80)]),
}
#: The columns of a log that measure nothing.
IDLE = ("sample", "time", "operator", "spare channel")


def log(name: str, latents: str, size: int, seed: int) -> tuple[pd.DataFrame, Array]:
    """The instrument's table and its factors. The sensors are noisy, and a few cells are empty."""
    (sensors, _, ranges), rng = INSTRUMENTS[name], np.random.default_rng([seed, 6])
    low, high = np.transpose(ranges)
    law = (
        DependentLatents(len(low), seed) if latents == "dependent" else IndependentLatents(len(low))
    )
    z = low + (high - low) * law.sample(size, seed).numpy()
    table = pd.DataFrame(sensors(*z.T))
    table += _NOISE * table.std().to_numpy() * rng.standard_normal(table.shape)
    idle = (
        10_000 + rng.permutation(size),
        1.77e9 + rng.exponential(30, size).cumsum(),
        rng.choice(["day shift", "night shift"], size),
        rng.normal(0, 10 ** rng.uniform(-2, 3), size),
    )
    gappy = table.mask(rng.random(table.shape) < _EMPTY)
    return gappy.assign(**dict(zip(IDLE, idle, strict=True))), z
