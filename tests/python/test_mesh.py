"""`voxfeed mesh`, against scikit-image."""

from pathlib import Path

import numpy as np
import pytest
import zarr
from scipy import ndimage
from skimage import measure
from support import voxfeed


def read_ply(path):
    header, body = path.read_bytes().split(b"end_header\n", 1)
    count = int(header.split(b"element vertex ")[1].split()[0])
    vertices = np.frombuffer(body, "<f4", 6 * count).reshape(-1, 6)
    faces = np.frombuffer(body, [("corners", "u1"), ("vertices", "<i4", 3)], offset=24 * count)
    assert (faces["corners"] == 3).all() and b"element face %d\n" % len(faces) in header
    return vertices[:, :3], vertices[:, 3:], faces["vertices"]


def read_obj(path, dtype="f4"):
    lines = [line.split() for line in path.read_text().splitlines()]
    positions, normals, faces = (
        [line[1:] for line in lines if line[0] == keyword] for keyword in ("v", "vn", "f")
    )
    faces = [[int(corner.split("/")[0]) - 1 for corner in face] for face in faces]
    return np.array(positions, dtype), np.array(normals, "f4"), np.array(faces)


def mesh(field, iso, name="out.ply"):
    np.save("in.npy", field)
    voxfeed("mesh", "in.npy", "--iso", iso, "-o", name)
    return (read_ply if name.endswith("ply") else read_obj)(Path(name))


def blobs(sigma):
    """Blurred noise, with a low margin that closes the surface."""
    field = ndimage.gaussian_filter(np.random.default_rng(3).random((38, 45, 70)) - 0.5, sigma)
    return np.pad(0.5 + field / field.std(), 1, constant_values=-1).astype(np.float32)


# The default method decides ambiguous faces by their values, and noise is full of those.
@pytest.mark.parametrize(
    ("sigma", "is_binary", "method"),
    [(1, False, "lewiner"), (3, False, "lewiner"), (0, False, "lorensen"), (1, True, "lorensen")],
)
@pytest.mark.parametrize("level", [-0.5, 0.5, 1.5])
def test_a_random_surface_is_closed_and_has_scikit_images_area(level, sigma, is_binary, method):
    field, iso = ((blobs(sigma) > level).astype("u1"), 0.5) if is_binary else (blobs(sigma), level)
    positions, _, faces = mesh(field, iso)
    sides = np.concatenate([faces[:, [0, 1]], faces[:, [1, 2]], faces[:, [2, 0]]])
    forwards = set(map(tuple, sides))
    assert len(forwards) == len(sides) and forwards == set(map(tuple, sides[:, ::-1]))

    theirs, their_faces, *_ = measure.marching_cubes(field, iso, method=method)
    area = measure.mesh_surface_area(positions.astype(float), faces)
    expected = measure.mesh_surface_area(theirs.astype(float), their_faces)
    assert area == pytest.approx(expected, rel=0.01)


def test_both_formats_hold_xyz_and_face_outwards():
    centre = np.array([20.5, 9.2, 7.0])
    zyx = np.indices((15, 20, 30)).T
    field = (-np.linalg.norm(zyx[..., ::-1] - centre, axis=-1)).T
    positions, normals, faces = ply = mesh(field, -6)
    for from_ply, from_obj in zip(ply, mesh(field, -6, "out.OBJ"), strict=True):
        np.testing.assert_array_equal(from_ply, from_obj)
    np.testing.assert_allclose(positions, centre + 6 * normals, atol=0.05)
    a, b, c = (positions[faces[:, corner]] - centre for corner in range(3))
    assert (np.cross(a, b) * c).sum() / 6 == pytest.approx(4 / 3 * np.pi * 6**3, rel=0.03)


def test_no_surface_is_an_empty_mesh():
    assert [len(part) for part in mesh(np.zeros((4, 5, 6), np.int16), 1)] == [0, 0, 0]


def test_a_mesh_in_the_world_is_scaled_moved_and_still_faces_outwards():
    step, offset = np.array([4.0, -1.0, 0.5]), np.array([1e7, 30.0, -5.0])
    world = np.moveaxis(np.indices((9, 30, 60)), 0, -1) * step + offset
    centre = world[4, 15, 30]
    group = zarr.create_group("in.zarr")
    group.create_array("0", data=-np.linalg.norm(world - centre, axis=-1).astype("f4"))
    steps = [
        {"type": kind, kind: list(it)} for kind, it in [("scale", step), ("translation", offset)]
    ]
    group.attrs["multiscales"] = [{"datasets": [{"path": "0", "coordinateTransformations": steps}]}]
    voxfeed("mesh", "in.zarr", "--iso", -12.5, "--world", "-o", "out.obj")
    positions, normals, faces = read_obj(Path("out.obj"), "f8")
    positions -= centre[::-1]
    np.testing.assert_allclose(positions, 12.5 * normals, atol=0.7)
    a, b, c = (positions[faces[:, corner]] for corner in range(3))
    assert (np.cross(a, b) * c).sum() / 6 == pytest.approx(4 / 3 * np.pi * 12.5**3, rel=0.05)
