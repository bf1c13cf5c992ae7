use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use glam::{DVec3, Vec3};
use itertools::Itertools;

/// Up to here, `f32` places a vertex to a hundredth of a voxel.
const MAX_COORDINATE: f64 = 65_536.0;

/// The triangles of one file, as XYZ in voxels.
pub struct Solid {
    pub triangles: Vec<[Vec3; 3]>,
    /// Only then has it an inside.
    pub is_closed: bool,
}

impl Solid {
    pub fn load(path: &Path, voxel_size: f64) -> Result<Self> {
        let read = || Self::parse(&String::from_utf8_lossy(&fs::read(path)?), voxel_size);
        read().with_context(|| path.display().to_string())
    }

    fn parse(text: &str, voxel_size: f64) -> Result<Self> {
        let options = tobj::LoadOptions {
            triangulate: true,
            ignore_lines: true,
            ignore_points: true,
            ..Default::default()
        };
        let mut text = text.trim_start_matches('\u{feff}').as_bytes();
        let (models, _) = tobj::load_obj_buf(&mut text, &options, |_| Ok(Default::default()))?;
        let mut corners = Vec::new();
        for tobj::Model { mesh, .. } in &models {
            for &index in &mesh.indices {
                let corner = DVec3::from_slice(&mesh.positions[3 * index as usize..]) / voxel_size;
                ensure!(
                    corner.abs().cmple(DVec3::splat(MAX_COORDINATE)).all(),
                    "the vertex at {corner} is not within {MAX_COORDINATE} voxels of the origin"
                );
                // Adding 0 turns −0 into 0, so that equal places have equal bits.
                corners.push(corner.as_vec3() + 0.0);
            }
        }
        ensure!(!corners.is_empty(), "it has no face");
        let triangles = corners.as_chunks::<3>().0.to_vec();

        let places =
            triangles.iter().map(|triangle| triangle.map(|it| it.to_array().map(f32::to_bits)));
        let sides = places.flat_map(|[a, b, c]| [(a, b), (b, c), (c, a)]).filter(|(a, b)| a != b);
        let uses = sides.counts_by(|(a, b)| (a.min(b), a.max(b)));
        Ok(Self { triangles, is_closed: uses.values().all(|uses| uses % 2 == 0) })
    }
}
