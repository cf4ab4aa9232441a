"""The ways in which the source reaches a user, starting from the working tree."""

import os
import shutil

from guest import must_build
from harness import SOURCE, run


def clone(folder):
    """A clone of a repository that holds the working tree, uncommitted changes included."""
    origin = folder / "origin"
    listing = run("git", "-C", SOURCE, "ls-files", "-z", "--cached", "--others",
                  "--exclude-standard").stdout
    for name in listing.split("\0")[:-1]:
        if os.path.lexists(SOURCE / name):
            (origin / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(SOURCE / name, origin / name, follow_symlinks=False)
    git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, "init")
    run(*git, "add", "--force", ".")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "-m", "Working tree")
    run("git", "clone", origin.as_uri(), folder / "clone")
    return folder / "clone"


def unpacked_archive(checkout, folder):
    must_build("meson", "setup", folder / "build", checkout, "-Dtests=false")
    must_build("meson", "dist", "-C", folder / "build", "--no-tests", "--formats=gztar")
    (archive,) = (folder / "build/meson-dist").glob("*.tar.gz")
    run("tar", "-xf", archive, "-C", folder)
    return folder / archive.name.removesuffix(".tar.gz")


def debian_package(source):
    must_build("dpkg-buildpackage", "--build=binary", "--no-sign", "--no-pre-clean",
               "--build-profiles=nocheck", cwd=source,
               env=os.environ | {"DEB_BUILD_OPTIONS": "nocheck noautodbgsym nostrip",
                                 "DEB_CFLAGS_APPEND": "-O1 -g0",
                                 "DPKG_DEB_COMPRESSOR_TYPE": "none"})
    (package,) = source.parent.glob("tacho_*.deb")
    return package


def next_version(package, folder):
    """The same package, as if it were newer."""
    run("dpkg-deb", "--raw-extract", package, folder / "tree")
    run("sed", "-i", "/^Version:/s/$/+1/", folder / "tree/DEBIAN/control")
    run("dpkg-deb", "--root-owner-group", "-Znone", "--build", folder / "tree", folder / "next.deb")
    return folder / "next.deb"
