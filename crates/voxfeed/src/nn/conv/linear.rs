//! A linear layer, as a convolution of one tap along a line of voxels.

use burn::tensor::{Tensor, module, ops::ConvTransposeOptions};

use super::{Convolution, Operands};

/// `input · weight + bias` for a matrix of inputs, which stands in for [Burn's](module::linear).
///
/// `input` is `[rows, in]`, `weight` is `[in, out]`, and `bias` is `[out]`. It has the precision of
/// [`conv3d`](super::conv3d), and runs on voxfeed's kernels where that does. They need no tuning at
/// first use, as Burn's do.
///
/// # Panics
///
/// Where Burn's does: if the shapes do not fit each other, or the device is out of memory.
pub fn linear(input: Tensor<2>, weight: Tensor<2>, bias: Option<Tensor<1>>) -> Tensor<2> {
    let ([rows, inputs], outputs) = (input.dims(), weight.dims()[1]);
    let operands = Operands {
        input: input.clone().reshape([1, 1, 1, rows, inputs]).permute([0, 4, 1, 2, 3]),
        weight: weight.clone().unsqueeze_dims(&[2, 3, 4]),
        bias: bias.clone(),
    };
    let options = ConvTransposeOptions::new([1; 3], [0; 3], [0; 3], [1; 3], 1);
    match Convolution::transposed(&operands, &options).filter(|_| operands.suit_matrix_units()) {
        Some(line) => line.run(operands).permute([0, 2, 3, 4, 1]).reshape([rows, outputs]),
        None => {
            let dtype = input.dtype();
            module::linear(input, weight.cast(dtype), bias.map(|bias| bias.cast(dtype)))
        }
    }
}
