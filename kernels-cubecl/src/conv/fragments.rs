//! The two instructions of the matrix units, `ldmatrix` and `mma.m16n8k16`, and their emulation.
//!
//! A *fragment* is a small matrix that the 32 lanes of a warp hold between them, laid out as NVIDIA's
//! PTX manual says. On the CPU one thread plays all of a cube's units, so that it runs the very
//! indexing of a GPU. Registers are therefore arrays with an entry for each of a thread's [`roles`].

use cubecl::{
    cmma::{MatrixIdent, MmaDefinition},
    prelude::*,
};

use crate::{
    Error, Result,
    memory::{BF16, F16, F32},
    walk::{is_cpu, plane},
};

pub(super) const LANES: u32 = 32;
pub(super) const WARPS: u32 = 4;
pub(super) const UNITS: u32 = WARPS * LANES;
/// The rows and columns of a fragment of 16-bit floats.
pub(super) const SIDE: usize = 16;
/// The 16-bit floats of a [`Piece`].
pub(super) const PIECE: usize = 8;
/// The output channels that a warp takes at once, which gives each lane one piece of a voxel's.
pub(super) const GROUP: usize = 32;

/// Eight 16-bit floats: neighbouring channels in memory, or a lane's share of a fragment.
pub(super) type Piece = Vector<u32, Const<4>>;
/// A lane's share of 16 × 8 sums: two neighbours in row `lane / 4`, and the two 8 rows further.
pub(super) type Sums = Vector<f32, Const<4>>;

/// Whether the device multiplies matrices of `element` in hardware, as the kernels need it to.
///
/// That is so for `f16` and `bf16` on NVIDIA's GPUs from Ampere on.
pub fn has_matrix_units(client: &Client, element: ElemType) -> bool {
    is_half(element)
        && client.features().matmul.mma.iter().any(|it| {
            (it.a_type, it.b_type, it.cd_type) == (element, element, F32)
                && (it.m, it.n, it.k) == (16, 8, 16)
        })
}

pub(super) fn is_half(element: ElemType) -> bool {
    matches!(element, F16 | BF16)
}

pub(super) fn expect_multipliable(client: &Client, element: ElemType) -> Result<()> {
    let is_emulated = is_cpu(client) && is_half(element);
    if !is_emulated && !has_matrix_units(client, element) {
        return Err(Error::WrongType { kernel: "a convolution on this device", found: element });
    }
    Ok(())
}

pub(super) fn cube_dim(client: &Client) -> CubeDim {
    CubeDim::new_1d(if is_cpu(client) { 1 } else { UNITS })
}

/// How many of the cube's units this thread plays.
#[cube]
pub(super) fn roles() -> comptime_type!(usize) {
    let plane_size = plane::size();
    comptime!(if plane_size == 1 { UNITS as usize } else { 1 })
}

/// The threads of a cube.
#[cube]
pub(super) fn threads() -> comptime_type!(u32) {
    let roles = roles();
    comptime!(UNITS / roles as u32)
}

#[cube]
pub(super) fn lane(role: usize) -> u32 {
    (UNIT_POS_X + role as u32) % LANES
}

#[cube]
pub(super) fn warp(role: usize) -> u32 {
    (UNIT_POS_X + role as u32) / LANES
}

/// Piece number `which` of a list of 16-bit floats, each of which is in a word of its own.
#[cube]
pub(super) fn packed(halves: &Array<u32>, #[comptime] which: usize) -> Piece {
    let mut piece = Piece::empty();
    #[unroll]
    for word in 0..4usize {
        let at = comptime!(which * PIECE + 2 * word);
        piece.insert(word, halves[at] | (halves[at + 1] << 16));
    }
    piece
}

/// Loads fragment number `which` as four matrices of 8 × 8. Each lane names one of their rows, as a piece of
/// `shared`, and gets one word of each matrix.
#[cube]
pub(super) fn load<T: Float>(
    shared: &[Piece],
    rows: &Array<u32>,
    #[comptime] is_transposed: bool,
    fragments: &mut Array<Piece>,
    #[comptime] which: usize,
) {
    let roles = roles();
    if comptime!(roles == 1) {
        let row = rows[0usize] as usize;
        let words = MmaDefinition::<T, T, f32>::new(16usize, 8usize, 16usize)
            .load_matrix::<_, Const<1>>(
                &shared[row..row + 1],
                MatrixIdent::A,
                4usize,
                is_transposed,
            );
        let mut piece = Piece::empty();
        #[unroll]
        for matrix in 0..4usize {
            piece.insert(matrix, words[matrix].extract(0usize));
        }
        fragments[which] = piece;
    } else {
        for role in 0..roles {
            let (across, along) = (role % 32 / 4, role % 4);
            let mut piece = Piece::empty();
            for matrix in 0..4usize {
                let first = role / 32 * 32 + 8 * matrix;
                let word = if is_transposed {
                    let upper = bits(shared[rows[first + 2 * along] as usize], across);
                    upper | (bits(shared[rows[first + 2 * along + 1] as usize], across) << 16)
                } else {
                    shared[rows[first + across] as usize].extract_dynamic(along)
                };
                piece.insert_dynamic(matrix, word);
            }
            fragments[which * roles + role] = piece;
        }
    }
}

/// Adds the product of `left` and fragment number `which` of `right` to the `sums` numbered `first`
/// and `first + 1`. The four words of either fragment are its quarters, column by column.
#[cube]
pub(super) fn multiply_add<T: Float>(
    left: &Array<Piece>,
    right: &Array<Piece>,
    #[comptime] which: usize,
    sums: &mut Array<Sums>,
    #[comptime] first: usize,
) {
    let roles = roles();
    if comptime!(roles == 1) {
        #[unroll]
        for half in 0..2usize {
            let a = pairs::<T>(left[0usize], 0usize, 4usize);
            let b = pairs::<T>(right[which], 2 * half, 2usize);
            let mut c = Array::<Vector<f32, Const<2>>>::new(2usize);
            let mut own = sums[first + half];
            #[unroll]
            for row in 0..2usize {
                let mut pair = Vector::new(own.extract(2 * row));
                pair.insert(1usize, own.extract(2 * row + 1));
                c[row] = pair;
            }
            let d = MmaDefinition::<T, T, f32>::new(16usize, 8usize, 16usize).execute(&a, &b, &c);
            #[unroll]
            for at in 0..4usize {
                own.insert(at, d[at / 2].extract(at % 2));
            }
            sums[first + half] = own;
        }
    } else {
        for entry in 0..8 * roles {
            let (half, role, at) = (entry / (4 * roles), entry / 4 % roles, entry % 4);
            let row_holders = role / 4 * 4;
            let column_holders = role / 32 * 32 + 4 * (2 * (role % 4) + at % 2);
            let mut own = sums[(first + half) * roles + role];
            let mut sum = own.extract_dynamic(at);
            for pair in 0..8usize {
                let a = left[row_holders + pair % 4].extract_dynamic(2 * (pair / 4) + at / 2);
                let b = right[which * roles + column_holders + pair % 4]
                    .extract_dynamic(2 * half + pair / 4);
                let product = widened::<T>(a) * widened::<T>(b);
                sum += product.extract(0usize) + product.extract(1usize);
            }
            own.insert_dynamic(at, sum);
            sums[(first + half) * roles + role] = own;
        }
    }
}

#[cube]
fn pairs<T: Float>(
    piece: Piece,
    #[comptime] first: usize,
    #[comptime] count: usize,
) -> Array<Vector<T, Const<2>>> {
    let mut pairs = Array::new(count);
    #[unroll]
    for at in 0..count {
        pairs[at] = Vector::<T, Const<2>>::reinterpret(piece.extract(first + at));
    }
    pairs
}

#[cube]
fn bits(piece: Piece, at: usize) -> u32 {
    (piece.extract_dynamic(at / 2) >> (16 * (at % 2)) as u32) & 0xffff
}

#[cube]
fn widened<T: Float>(word: u32) -> Vector<f32, Const<2>> {
    Vector::cast_from(Vector::<T, Const<2>>::reinterpret(word))
}
