use std::marker::PhantomData;

use cubecl::prelude::*;

use super::{
    cases,
    cells::{self, Cells, CellsLaunch, crossing_at, rank_of},
    vertex::{VertexWriter, VertexWriterLaunch},
};
use crate::{
    DeviceArray, Error, Result, Scratch, Selection, Total,
    histopyramid::{Nodes, Pyramid},
    math::bits::mask_words,
    memory::{F32, Needs, usable},
    walk::{RowPieces, items, spread},
};

/// An isosurface whose vertices and triangles are counted, and ready to be written.
///
/// It lives in a [`Scratch`], and only the thread that made it can use it. Each output is an array
/// with three elements for each result, such as `[1, 1, 1, count, 3]`.
#[derive(Debug)]
pub struct Isosurface<'a> {
    values: DeviceArray,
    iso: f64,
    inside: DeviceArray,
    table: DeviceArray,
    edges: DeviceArray,
    vertices: Pyramid,
    triangles: Pyramid,
    scratch: PhantomData<&'a mut Scratch>,
}

impl<'a> Isosurface<'a> {
    /// The bytes of scratch for a volume of these ZYX lengths: about one for each voxel, with each
    /// row rounded up to a multiple of 32.
    pub fn scratch_bytes([depth, height, width]: [usize; 3]) -> usize {
        needs([1, 1, depth, height, width]).bytes()
    }

    /// Finds the surface at `iso` in `values`, which may be of any type.
    ///
    /// # Errors
    ///
    /// If `values` is not `[1, 1, Z, Y, X]`, `iso` is not finite, or the scratch is too small.
    pub fn new(values: &DeviceArray, iso: f64, scratch: &'a mut Scratch) -> Result<Self> {
        let (client, [_, _, depth, height, width]) = (values.client(), values.shape());
        values.expect_shape("marching cubes", [1, 1, depth, height, width])?;
        if !iso.is_finite() {
            return Err(Error::Mismatch(format!("the iso value is {iso}, which is not finite")));
        }
        // A volume that is one voxel thin has no cell.
        let has_cells = depth.min(height).min(width) > 1;
        let values = if has_cells { values.clone() } else { values.prefix([1, 1, 0, 1, 1])? };
        let [inside, edges, vertex_counts, triangle_counts, vertex_words, triangle_words] =
            scratch.split(client, needs(values.shape()))?;
        let table = DeviceArray::upload_list(client, &cases::TABLE)?;

        Selection::Above(iso).pack(&values, &inside)?;
        let (cubes, units) = spread(client, vertex_counts.len());
        // SAFETY: each piece has two counts and three words of edges, and reads only rows that exist.
        unsafe {
            cells::count::launch_unchecked(
                client,
                cubes,
                units,
                CellsLaunch::new(inside.arg(), table.arg(), RowPieces::arg(values.shape())),
                edges.arg(),
                vertex_counts.arg(),
                triangle_counts.arg(),
            );
        }
        let vertices = Pyramid::build(&vertex_counts, false, vertex_words)?;
        let triangles = Pyramid::build(&triangle_counts, false, triangle_words)?;
        Ok(Self { values, iso, inside, table, edges, vertices, triangles, scratch: PhantomData })
    }

    /// The number of vertices in the indexed mesh.
    pub fn vertex_count(&self) -> Total {
        self.vertices.total.clone()
    }

    /// The number of triangles.
    pub fn triangle_count(&self) -> Total {
        self.triangles.total.clone()
    }

    /// Writes the position and the normal of each vertex of the indexed mesh.
    ///
    /// # Errors
    ///
    /// If the outputs are not `f32` of one shape, share memory with each other or the volume, or
    /// another thread made the surface.
    pub fn write_vertices(&self, positions: &DeviceArray, normals: &DeviceArray) -> Result<Total> {
        let (client, capacity) = (self.values.client(), positions.len() / 3);
        let (output, (cubes, units)) = (self.output(positions, normals)?, spread(client, capacity));
        // SAFETY: the pyramid leads only to edges that exist, and the capacity bounds the output.
        unsafe {
            write_vertices::launch_unchecked(
                client,
                cubes,
                units,
                self.values.arg(),
                RowPieces::arg(self.values.shape()),
                self.vertices.arg()?,
                self.edges.arg(),
                output,
                capacity as u32,
                self.values.element(),
            );
        }
        Ok(self.vertices.total.within(capacity))
    }

    /// Writes the indices of each triangle's vertices.
    ///
    /// # Errors
    ///
    /// If `indices` is not `u32`, or another thread made the surface.
    pub fn write_triangles(&self, indices: &DeviceArray) -> Result<Total> {
        indices.expect_u32("marching cubes")?;
        indices.expect_on("marching cubes", self.values.client())?;
        let (client, capacity) = (self.values.client(), indices.len() / 3);
        let (cubes, units) = spread(client, capacity);
        // SAFETY: the pyramid leads only to cells that exist, and the capacity bounds the output.
        unsafe {
            write_triangles::launch_unchecked(
                client,
                cubes,
                units,
                self.cells(),
                self.triangles.arg()?,
                self.vertices.arg()?,
                self.edges.arg(),
                indices.arg(),
                capacity as u32,
            );
        }
        Ok(self.triangles.total.within(capacity))
    }

    /// Writes three vertices of its own for each triangle. The total counts triangles.
    ///
    /// # Errors
    ///
    /// If the outputs are not `f32` of one shape, share memory with each other or the volume, or
    /// another thread made the surface.
    pub fn write_soup(&self, positions: &DeviceArray, normals: &DeviceArray) -> Result<Total> {
        let (client, capacity) = (self.values.client(), positions.len() / 9);
        let (output, (cubes, units)) = (self.output(positions, normals)?, spread(client, capacity));
        // SAFETY: the pyramid leads only to cells that exist, and the capacity bounds the output.
        unsafe {
            write_soup::launch_unchecked(
                client,
                cubes,
                units,
                self.values.arg(),
                self.cells(),
                self.triangles.arg()?,
                output,
                capacity as u32,
                self.values.element(),
            );
        }
        Ok(self.triangles.total.within(capacity))
    }

    fn cells(&self) -> CellsLaunch {
        CellsLaunch::new(self.inside.arg(), self.table.arg(), RowPieces::arg(self.values.shape()))
    }

    fn output(&self, positions: &DeviceArray, normals: &DeviceArray) -> Result<VertexWriterLaunch> {
        positions.expect_f32("marching cubes")?;
        normals.expect_exactly("marching cubes", self.values.client(), F32, positions.shape())?;
        for (output, other) in
            [(positions, normals), (positions, &self.values), (normals, &self.values)]
        {
            output.expect_apart("marching cubes", other)?;
        }
        Ok(VertexWriterLaunch::new(positions.arg(), normals.arg(), self.iso))
    }
}

fn needs(shape: [usize; 5]) -> Needs<6> {
    let (voxels, pieces) =
        (shape.into_iter().fold(1, usize::saturating_mul), RowPieces::count(shape));
    let (edges, pyramid) = (pieces.saturating_mul(3), Pyramid::words(pieces));
    Needs { status_words: 0, lists: [mask_words(voxels), edges, pieces, pieces, pyramid, pyramid] }
}

#[cube(launch_unchecked)]
fn write_vertices<T: Numeric>(
    values: &[T],
    pieces: RowPieces,
    vertices: &Nodes,
    edges: &[u32],
    output: &mut VertexWriter,
    capacity: u32,
    #[define(T)] _element: ElemType,
) {
    for number in items(usable(vertices.total(), capacity)) {
        let (piece, rank) = vertices.find(number);
        output.write::<T>(values, &pieces, &crossing_at(edges, piece, rank), number);
    }
}

#[cube(launch_unchecked)]
fn write_triangles(
    cells: &Cells,
    triangles: &Nodes,
    vertices: &Nodes,
    edges: &[u32],
    indices: &mut [u32],
    capacity: u32,
) {
    for number in items(usable(triangles.total(), capacity)) {
        let (piece, rank) = triangles.find(number);
        let (bit, triangle) = cells.triangle(piece, rank);
        #[unroll]
        for corner in 0..3u32 {
            let crossing = cells.crossing(piece, bit, triangle, corner);
            let vertex = vertices.before(crossing.piece) + rank_of(edges, &crossing);
            indices[(3 * number + corner) as usize] = vertex;
        }
    }
}

#[cube(launch_unchecked)]
fn write_soup<T: Numeric>(
    values: &[T],
    cells: &Cells,
    triangles: &Nodes,
    output: &mut VertexWriter,
    capacity: u32,
    #[define(T)] _element: ElemType,
) {
    for number in items(usable(triangles.total(), capacity)) {
        let (piece, rank) = triangles.find(number);
        let (bit, triangle) = cells.triangle(piece, rank);
        for corner in 0..3u32 {
            let crossing = cells.crossing(piece, bit, triangle, corner);
            output.write::<T>(values, &cells.pieces, &crossing, 3 * number + corner);
        }
    }
}
