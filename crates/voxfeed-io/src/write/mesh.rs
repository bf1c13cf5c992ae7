//! Triangle meshes, as binary PLY and as Wavefront OBJ.

use std::{
    io::{self, Write},
    path::Path,
};

use glam::{DMat3, DVec3, Vec3};

use super::{OutputFile, extension};
use crate::{Error, Placement, Result, Volume};

type Serializer = fn(&mut dyn Write, &MeshView) -> io::Result<()>;

/// ZYX vertices in voxels, and where those voxels lie if the file is to be in the world.
struct MeshView<'a> {
    positions: &'a [[f32; 3]],
    normals: &'a [[f32; 3]],
    triangles: &'a [[u32; 3]],
    place: Option<Placement>,
}

impl MeshView<'_> {
    /// In XYZ.
    fn positions(&self) -> impl Iterator<Item = [f64; 3]> {
        let placed =
            |position: [f64; 3]| self.place.map_or(position, |place| place.position_of(position));
        self.positions
            .iter()
            .map(move |position| placed(position.map(f64::from)))
            .map(|[z, y, x]| [x, y, z])
    }

    /// In XYZ. A normal turns by the inverse transpose.
    fn normals(&self) -> impl Iterator<Item = [f32; 3]> {
        let turn =
            self.place.map(|place| DMat3::from_cols_array_2d(&place.axes()).inverse().transpose());
        let turned = move |&normal: &[f32; 3]| {
            turn.map_or(normal, |turn| {
                (turn * DVec3::from(Vec3::from(normal))).normalize_or_zero().as_vec3().into()
            })
        };
        self.normals.iter().map(turned).map(|[z, y, x]| [x, y, z])
    }

    /// A mirror would turn each triangle inside out.
    fn triangles(&self) -> impl Iterator<Item = [u32; 3]> {
        let is_mirrored = self.place.is_some_and(|place| place.determinant() < 0.0);
        self.triangles.iter().map(move |&[a, b, c]| if is_mirrored { [a, c, b] } else { [a, b, c] })
    }
}

/// A mesh being written. Dropping it before [`finish`](Self::finish) leaves nothing behind.
pub struct MeshWriter {
    file: OutputFile,
    format: Serializer,
    place: Option<Placement>,
}

impl MeshWriter {
    /// Starts a `.ply` or `.obj` file, as the extension says in any case.
    ///
    /// # Errors
    ///
    /// If the extension is another, or the file cannot be made.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { format: format_of(path.as_ref())?, file: OutputFile::create(path)?, place: None })
    }

    /// Starts a `.ply` or `.obj` file that is computed from `source`, and so must not overwrite it.
    ///
    /// # Errors
    ///
    /// If `path` is the source's or lies inside it, and where [`create`](Self::create) fails.
    pub fn derived(path: impl AsRef<Path>, source: &Volume) -> Result<Self> {
        Ok(Self {
            format: format_of(path.as_ref())?,
            file: OutputFile::derived(path, source)?,
            place: None,
        })
    }

    /// Writes the vertices where `place` puts their voxels, with positions of 64 bits.
    #[must_use]
    pub fn in_world(self, place: Placement) -> Self {
        Self { place: Some(place), ..self }
    }

    /// Writes the mesh, whose positions and normals are ZYX. The file has them as XYZ.
    ///
    /// # Errors
    ///
    /// If the normals or triangles do not fit the vertices, or the disk refuses the bytes.
    pub fn write(
        &mut self,
        positions: &[[f32; 3]],
        normals: &[[f32; 3]],
        triangles: &[[u32; 3]],
    ) -> Result<()> {
        self.file.append(|file| {
            let is_vertex = |&index: &u32| (index as usize) < positions.len();
            if normals.len() != positions.len() || !triangles.as_flattened().iter().all(is_vertex) {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidInput,
                    "the normals or triangles do not fit the vertices",
                ));
            }
            (self.format)(file, &MeshView { positions, normals, triangles, place: self.place })
        })
    }

    /// Moves the mesh to its path.
    ///
    /// # Errors
    ///
    /// If the file cannot be synced or moved. What was at the path then stays.
    pub fn finish(self) -> Result<()> {
        self.file.finish()
    }
}

fn format_of(path: &Path) -> Result<Serializer> {
    match extension(path).as_str() {
        "ply" => Ok(ply),
        "obj" => Ok(obj),
        _ => Err(Error::unsupported("a mesh's name must end in .ply or .obj").at(path.display())),
    }
}

fn ply(file: &mut dyn Write, mesh: &MeshView) -> io::Result<()> {
    writeln!(
        file,
        "ply\nformat binary_little_endian 1.0\nelement vertex {}",
        mesh.positions.len()
    )?;
    let kind = if mesh.place.is_some() { "double" } else { "float" };
    ["x", "y", "z"].iter().try_for_each(|name| writeln!(file, "property {kind} {name}"))?;
    ["nx", "ny", "nz"].iter().try_for_each(|name| writeln!(file, "property float {name}"))?;
    writeln!(file, "element face {}", mesh.triangles.len())?;
    writeln!(file, "property list uchar int vertex_indices\nend_header")?;
    for (position, normal) in mesh.positions().zip(mesh.normals()) {
        match mesh.place {
            Some(_) => file.write_all(bytemuck::bytes_of(&position))?,
            None => file.write_all(bytemuck::bytes_of(&position.map(|at| at as f32)))?,
        }
        file.write_all(bytemuck::bytes_of(&normal))?;
    }
    for triangle in mesh.triangles() {
        file.write_all(&[3])?;
        file.write_all(bytemuck::bytes_of(&triangle))?;
    }
    Ok(())
}

fn obj(file: &mut dyn Write, mesh: &MeshView) -> io::Result<()> {
    mesh.positions().try_for_each(|[x, y, z]| match mesh.place {
        Some(_) => writeln!(file, "v {x} {y} {z}"),
        None => writeln!(file, "v {} {} {}", x as f32, y as f32, z as f32),
    })?;
    mesh.normals().try_for_each(|[x, y, z]| writeln!(file, "vn {x} {y} {z}"))?;
    mesh.triangles().try_for_each(|triangle| {
        let [a, b, c] = triangle.map(|index| u64::from(index) + 1);
        writeln!(file, "f {a}//{a} {b}//{b} {c}//{c}")
    })
}
