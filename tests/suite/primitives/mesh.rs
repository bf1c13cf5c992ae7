use std::{array::from_fn, collections::HashSet, f64::consts::PI};

use itertools::Itertools;
use voxfeed::{
    analysis::{isosurface, triangle_soup},
    kernels::mesh::Isosurface,
};

use super::*;
use crate::{reference::indices, support::*};

type Point = [f64; 3];

/// A mesh on the host.
#[derive(PartialEq)]
struct Surface {
    positions: Vec<Point>,
    normals: Vec<Point>,
    triangles: Vec<[usize; 3]>,
}

fn points(image: &Image) -> Vec<Point> {
    image.to_vec::<f32>().unwrap().as_chunks::<3>().0.iter().map(|it| it.map(f64::from)).collect()
}

fn dot(a: Point, b: Point) -> f64 {
    (0..3).map(|axis| a[axis] * b[axis]).sum()
}

impl Surface {
    fn of(image: &Image, iso: f64) -> Self {
        let mesh = isosurface(image, iso).unwrap();
        let indices = mesh.triangles.to_vec::<u32>().unwrap();
        let triangles =
            indices.as_chunks::<3>().0.iter().map(|it| it.map(|at| at as usize)).collect();
        Self {
            positions: points(&mesh.vertices.positions),
            normals: points(&mesh.vertices.normals),
            triangles,
        }
    }

    /// Each triangle's first corner, and its outward normal times its area.
    fn facets(&self) -> impl Iterator<Item = (Point, Point)> {
        self.triangles.iter().map(|triangle| {
            let [a, b, c] = triangle.map(|vertex| self.positions[vertex]);
            let (u, v): (Point, Point) = (from_fn(|i| c[i] - a[i]), from_fn(|i| b[i] - a[i]));
            (
                a,
                from_fn(|i| {
                    (u[(i + 1) % 3] * v[(i + 2) % 3] - u[(i + 2) % 3] * v[(i + 1) % 3]) / 2.0
                }),
            )
        })
    }

    /// The sides that no other triangle runs along in reverse. No side may occur twice.
    fn open_sides(&self) -> Vec<(usize, usize)> {
        let sides = self.triangles.iter().flat_map(|&[a, b, c]| [(a, b), (b, c), (c, a)]);
        let sides: HashSet<_> = sides.collect();
        assert_eq!(sides.len(), 3 * self.triangles.len());
        assert_eq!(sides.iter().map(|side| side.0).unique().count(), self.positions.len());
        sides.iter().copied().filter(|&(a, b)| !sides.contains(&(b, a))).collect()
    }
}

/// Where the edges between voxels cross `iso`.
fn crossings(known: &Known<u8>, iso: f64) -> Vec<Point> {
    let edges = indices(known.shape).cartesian_product(0..3);
    let inside = edges.filter(|&(voxel, axis)| voxel[axis] + 1 < known.shape[axis]);
    let crossing = |(voxel, axis): ([usize; 3], usize)| {
        let at = |step| {
            f64::from(known.at(from_fn(|i| (voxel[i] + step * usize::from(i == axis)) as i64)))
        };
        let share = (iso - at(0)) / (at(1) - at(0));
        let position =
            from_fn(|i| f64::from((voxel[i] as f64 + if i == axis { share } else { 0.0 }) as f32));
        ((at(0) > iso) != (at(1) > iso)).then_some(position)
    };
    inside.filter_map(crossing).collect()
}

#[test]
fn noise_has_a_vertex_on_each_crossing_and_is_open_only_at_the_faces() {
    for shape in [[2, 2, 2], [2, 9, 3], [5, 4, 32], [4, 5, 33], [24, 25, 70]] {
        let known = Known::noise(shape, 14);
        let surface = Surface::of(&volume(shape, &known.voxels), 127.5);
        let sorted = |points: Vec<Point>| {
            points.into_iter().map(|it| it.map(f64::to_bits)).sorted().collect_vec()
        };
        assert_same(&sorted(surface.positions.clone()), &sorted(crossings(&known, 127.5)), shape);
        for (a, b) in surface.open_sides() {
            let (a, b) = (surface.positions[a], surface.positions[b]);
            let is_on_face =
                |i: usize| a[i] == b[i] && (a[i] == 0.0 || a[i] == (shape[i] - 1) as f64);
            assert!((0..3).any(is_on_face), "{shape:?}: {a:?} to {b:?} is open");
        }
    }
}

#[test]
fn enclosed_noise_is_watertight_in_every_repeat() {
    let (shape, mut rng) = ([40, 41, 67], rng(15));
    let voxel = |at: [usize; 3]| {
        let is_inner = (0..3).all(|axis| (1..shape[axis] - 1).contains(&at[axis]));
        // Some equal the iso value, and some are not finite.
        let value = [0.0, 1.0, 2.0, 3.0, f32::NAN, f32::INFINITY][rng.random_range(0..6)];
        if is_inner { value } else { 0.0 }
    };
    let image = volume(shape, &indices(shape).map(voxel).collect_vec());
    let surface = Surface::of(&image, 1.0);
    assert!(surface.triangles.len() > 100_000 && surface.open_sides().is_empty());
    assert!(surface.positions.as_flattened().iter().all(|at| at.is_finite()));
    assert!(surface.normals.iter().all(|&normal| (dot(normal, normal) - 1.0).abs() < 1e-5));
    (0..repeats()).for_each(|_| assert!(Surface::of(&image, 1.0) == surface));

    let soup = triangle_soup(&image, 1.0).unwrap();
    for (found, shared) in
        [(&soup.positions, &surface.positions), (&soup.normals, &surface.normals)]
    {
        let expected = surface.triangles.as_flattened().iter().flat_map(|&vertex| shared[vertex]);
        assert_close(&found.to_vec().unwrap(), &expected.collect_vec(), 1e-6);
    }
}

#[test]
fn a_ball_has_its_area_volume_and_normals() {
    let (shape, centre, radius) = ([45, 47, 49], [21.3, 23.0, 24.6], 20.0);
    let offset = |point: Point| -> Point { from_fn(|axis| point[axis] - centre[axis]) };
    let depth = |voxel: [usize; 3]| {
        let offset = offset(voxel.map(|at| at as f64));
        // Far from 0, where `f32` would lose the steps.
        1e9 + radius - dot(offset, offset).sqrt()
    };
    let surface = Surface::of(&volume(shape, &indices(shape).map(depth).collect_vec()), 1e9);
    assert!(surface.open_sides().is_empty());
    assert_eq!(2 * surface.positions.len(), surface.triangles.len() + 4, "Euler's formula");

    let area: f64 = surface.facets().map(|(_, normal)| dot(normal, normal).sqrt()).sum();
    let enclosed: f64 = surface.facets().map(|(corner, normal)| dot(corner, normal) / 3.0).sum();
    assert!((area / (4.0 * PI * radius.powi(2)) - 1.0).abs() < 2e-3, "{area}");
    assert!((enclosed / (4.0 / 3.0 * PI * radius.powi(3)) - 1.0).abs() < 2e-3, "{enclosed}");
    for (&position, &normal) in surface.positions.iter().zip(&surface.normals) {
        assert!((dot(offset(position), normal) / radius - 1.0).abs() < 1e-3);
    }
}

#[test]
fn beside_a_value_that_is_not_finite_a_vertex_lies_halfway() {
    for (inside, outside) in [(f32::INFINITY, 0.0), (1.0, f32::NEG_INFINITY), (1.0, f32::NAN)] {
        let voxels: [f32; 27] = from_fn(|at| if at == 13 { inside } else { outside });
        let positions = Surface::of(&volume([3; 3], &voxels), 0.25).positions;
        let offsets = positions.iter().map(|point| point.map(|at| at - 1.0));
        assert_eq!(offsets.map(|offset| dot(offset, offset)).collect_vec(), [0.25; 6]);
    }
}

#[test]
fn a_thin_or_level_volume_has_no_surface() {
    for shape in [[1, 5, 5], [5, 5, 1], [0, 3, 3], [3, 3, 3]] {
        let iso = if shape == [3; 3] { 0.0 } else { 128.0 };
        let surface = Surface::of(&volume(shape, &Known::noise(shape, 16).voxels), iso);
        assert!(surface.positions.is_empty() && surface.triangles.is_empty(), "{shape:?}");
    }
}

#[test]
fn what_does_not_fit_is_an_error() {
    let corner = volume([2; 3], &[1u8, 0, 0, 0, 0, 0, 0, 0]);
    assert_fails_with(isosurface(&corner, f64::NAN), "not finite");
    assert_fails_with(isosurface(&upload(&[1, 1, 2, 2], &[0u8; 4]), 0.5), "in 3D");
    let bytes = Isosurface::scratch_bytes([2; 3]);
    assert_fails_with(Isosurface::new(corner.array(), 0.5, &mut scratch(bytes - 1)), "are needed");

    let (mut scratch, guarded) = (scratch(bytes), list(&[7f32; 9]).into_array());
    let surface = Isosurface::new(corner.array(), 0.5, &mut scratch).unwrap();
    let positions = guarded.prefix([1, 1, 1, 2, 3]).unwrap();
    let total = surface.write_vertices(&positions, &positions.empty_like().unwrap()).unwrap();
    assert_fails_with(total.read(), "3 results, but room for only 2");
    assert_eq!(contents::<f32>(&guarded), [0.0, 0.0, 0.5, 0.0, 0.5, 0.0, 7.0, 7.0, 7.0]);
}
