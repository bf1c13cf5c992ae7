use voxfeed_io::{DataType, MeshWriter};
use voxfeed_kernels::{Scratch, mesh::Isosurface};

use super::{table, with_nans};
use crate::{Error, Image, Result};

/// The vertices of a surface. Each array is `[1, 1, vertices, 3]` of `float32`, as ZYX.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Vertices {
    /// Where the vertices lie, in voxels.
    pub positions: Image,
    /// Unit vectors, which point towards lower values.
    pub normals: Image,
}

/// Triangles that share their vertices.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mesh {
    /// A vertex for each edge between voxels that the surface crosses.
    pub vertices: Vertices,
    /// The indices of each triangle's vertices, as `[1, 1, triangles, 3]` of `uint32`. With x, y
    /// and z as right-handed axes, a triangle runs counter-clockwise when seen from the lower
    /// values.
    pub triangles: Image,
}

/// The surface around the voxels above `iso`, by marching cubes. `image` is `[1, 1, Z, Y, X]`.
///
/// The surface is open only where it meets the image's faces. Missing voxels lie outside it.
///
/// # Errors
///
/// If `image` has another shape, or the mesh has more than 2^31 / 3 vertices or triangles.
pub fn isosurface(image: &Image, iso: f64) -> Result<Mesh> {
    let image = &with_nans(image)?;
    let mut scratch = scratch_for(image)?;
    let surface = Isosurface::new(&image.array, iso, &mut scratch)?;
    let vertices = Vertices::allocate(image, surface.vertex_count().read()?)?;
    let triangles =
        table(image.array.client(), surface.triangle_count().read()?, 3, DataType::U32)?;
    let _ = surface.write_vertices(&vertices.positions.array, &vertices.normals.array)?;
    let _ = surface.write_triangles(&triangles.array)?;
    vertices.positions.wait()?;
    triangles.wait()?;
    Ok(Mesh { vertices, triangles })
}

/// The triangles of [`isosurface`] without shared vertices: each has three of its own.
///
/// # Errors
///
/// If `image` is not `[1, 1, Z, Y, X]`, or there are more than 2^31 / 3 vertices.
pub fn triangle_soup(image: &Image, iso: f64) -> Result<Vertices> {
    let image = &with_nans(image)?;
    let mut scratch = scratch_for(image)?;
    let surface = Isosurface::new(&image.array, iso, &mut scratch)?;
    let vertices = Vertices::allocate(image, 3 * surface.triangle_count().read()?)?;
    let _ = surface.write_soup(&vertices.positions.array, &vertices.normals.array)?;
    vertices.positions.wait()?;
    Ok(vertices)
}

fn scratch_for(image: &Image) -> Result<Scratch> {
    let [1, 1, depth, height, width] = image.shape()[..] else {
        return Err(Error::Invalid(format!(
            "an isosurface needs one sample and one channel in 3D, not {:?}",
            image.shape()
        )));
    };
    Ok(Scratch::new(image.array.client(), Isosurface::scratch_bytes([depth, height, width]))?)
}

impl Vertices {
    fn allocate(beside: &Image, count: usize) -> Result<Self> {
        let triples = || table(beside.array.client(), count, 3, DataType::F32);
        Ok(Self { positions: triples()?, normals: triples()? })
    }
}

impl Mesh {
    /// Downloads the mesh into `writer`, which is then ready to finish.
    ///
    /// # Errors
    ///
    /// If the download fails, or the file cannot be written.
    pub fn write(&self, writer: &mut MeshWriter) -> Result<()> {
        let Vertices { positions, normals } = &self.vertices;
        let (positions, normals) = (positions.to_vec::<f32>()?, normals.to_vec::<f32>()?);
        let triangles = self.triangles.to_vec::<u32>()?;
        Ok(writer.write(positions.as_chunks().0, normals.as_chunks().0, triangles.as_chunks().0)?)
    }
}
