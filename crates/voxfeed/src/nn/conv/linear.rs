//! A linear layer, as a convolution of one tap along a line of voxels.

use burn::tensor::{DType, Tensor, module, ops::ConvTransposeOptions};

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
    let matrices = Operands { input, weight, bias };
    on_our_kernels(&matrices).unwrap_or_else(|| {
        let Operands { input, weight, bias } = matrices;
        let input = input.dequantize();
        let dtype = input.dtype();
        // Burn multiplies by a quantised weight without unpacking all of it first.
        let is_quantised = matches!(weight.dtype(), DType::QFloat(_));
        let weight = if is_quantised { weight } else { weight.cast(dtype) };
        module::linear(input, weight, bias.map(|bias| bias.dequantize().cast(dtype)))
    })
}

/// The layer's output, if our kernels cover it.
fn on_our_kernels(matrices: &Operands<2>) -> Option<Tensor<2>> {
    let ([rows, inputs], [weight_rows, outputs]) = (matrices.input.dims(), matrices.weight.dims());
    // This comes before any view, since `reshape` takes a length of 0 to mean "as it was".
    if [rows, inputs, weight_rows, outputs].contains(&0) || !matrices.suit_matrix_units() {
        return None;
    }
    let Operands { input, weight, bias } = matrices.clone();
    let operands = Operands {
        input: input.reshape([1, 1, 1, rows, inputs]).permute([0, 4, 1, 2, 3]),
        weight: weight.unsqueeze_dims(&[2, 3, 4]),
        bias,
    };
    let options = ConvTransposeOptions::new([1; 3], [0; 3], [0; 3], [1; 3], 1);
    let line = Convolution::transposed(&operands, &options)?;
    Some(line.run(operands).permute([0, 2, 3, 4, 1]).reshape([rows, outputs]))
}
