"""Hands settings.ini's dependency lists to setuptools and puts the notebooks in the wheel."""

from configparser import ConfigParser

from setuptools import find_namespace_packages, setup

settings = ConfigParser()
settings.read("settings.ini", encoding="utf-8")
extras = {
    name: settings["DEFAULT"][f"{name}_requirements"].split()
    for name in ["dense", "dev", "export", "gpu", "shards", "tiles", "training", "video"]
}
extras["dev"] += [each for name in extras if name not in ("dev", "gpu") for each in extras[name]]
lessons = find_namespace_packages("nbs")

setup(
    install_requires=settings["DEFAULT"]["requirements"].split(),
    extras_require=extras,
    packages=[
        *find_namespace_packages(include=["saccade_nb", "saccade_nb.*"]),
        "saccade_nb.lessons",
        *(f"saccade_nb.lessons.{folder}" for folder in lessons),
    ],
    package_dir={"saccade_nb": "saccade_nb", "saccade_nb.lessons": "nbs"},
    package_data={"": ["*.ipynb", "*.gif"]},
)
