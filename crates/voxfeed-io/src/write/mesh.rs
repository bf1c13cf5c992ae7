//! Triangle meshes, as binary PLY and as Wavefront OBJ.

use std::{
    io::{self, Write},
    path::Path,
};

use super::{OutputFile, extension};
use crate::{Error, Result, Volume};

type Format = fn(&mut dyn Write, &[[f32; 3]], &[[f32; 3]], &[[u32; 3]]) -> io::Result<()>;

/// A mesh being written. Dropping it before [`finish`](Self::finish) leaves nothing behind.
pub struct MeshWriter {
    file: OutputFile,
    format: Format,
}

impl MeshWriter {
    /// Starts a `.ply` or `.obj` file, as the extension says in any case.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { format: format_of(path.as_ref())?, file: OutputFile::create(path)? })
    }

    /// As [`create`](Self::create), but refuses a `path` that is `source`'s or lies inside it.
    pub fn derived(path: impl AsRef<Path>, source: &Volume) -> Result<Self> {
        Ok(Self { format: format_of(path.as_ref())?, file: OutputFile::derived(path, source)? })
    }

    /// Writes the mesh, whose positions and normals are ZYX. The file has them as XYZ.
    pub fn write(
        &mut self,
        positions: &[[f32; 3]],
        normals: &[[f32; 3]],
        triangles: &[[u32; 3]],
    ) -> Result<()> {
        self.file.append(|file| {
            let is_vertex = |&index: &u32| (index as usize) < positions.len();
            if normals.len() != positions.len() || !triangles.as_flattened().iter().all(is_vertex) {
                return Err(io::Error::other("the normals or triangles do not fit the vertices"));
            }
            (self.format)(file, positions, normals, triangles)
        })
    }

    /// Moves the mesh to its path.
    pub fn finish(self) -> Result<()> {
        self.file.finish()
    }
}

fn format_of(path: &Path) -> Result<Format> {
    match extension(path).as_str() {
        "ply" => Ok(ply),
        "obj" => Ok(obj),
        _ => Err(Error::invalid(path.display(), "a mesh's name must end in .ply or .obj")),
    }
}

fn ply(
    file: &mut dyn Write,
    positions: &[[f32; 3]],
    normals: &[[f32; 3]],
    triangles: &[[u32; 3]],
) -> io::Result<()> {
    writeln!(file, "ply\nformat binary_little_endian 1.0\nelement vertex {}", positions.len())?;
    for name in ["x", "y", "z", "nx", "ny", "nz"] {
        writeln!(file, "property float {name}")?;
    }
    writeln!(file, "element face {}", triangles.len())?;
    writeln!(file, "property list uchar int vertex_indices\nend_header")?;
    for (&[z, y, x], &[nz, ny, nx]) in positions.iter().zip(normals) {
        file.write_all(bytemuck::bytes_of(&[x, y, z, nx, ny, nz]))?;
    }
    for triangle in triangles {
        file.write_all(&[3])?;
        file.write_all(bytemuck::bytes_of(triangle))?;
    }
    Ok(())
}

fn obj(
    file: &mut dyn Write,
    positions: &[[f32; 3]],
    normals: &[[f32; 3]],
    triangles: &[[u32; 3]],
) -> io::Result<()> {
    for (keyword, vectors) in [("v", positions), ("vn", normals)] {
        vectors.iter().try_for_each(|[z, y, x]| writeln!(file, "{keyword} {x} {y} {z}"))?;
    }
    triangles.iter().try_for_each(|triangle| {
        let [a, b, c] = triangle.map(|index| u64::from(index) + 1);
        writeln!(file, "f {a}//{a} {b}//{b} {c}//{c}")
    })
}
