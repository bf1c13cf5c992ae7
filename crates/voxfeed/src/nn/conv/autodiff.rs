//! A convolution as a step of Burn's autodiff.

use burn::{
    backend::{
        Autodiff, TensorMetadata,
        autodiff::{
            NodeId,
            checkpoint::{base::Checkpointer, strategy::CheckpointStrategy},
            grads::Gradients,
            ops::{Backward, NodeGuard, Ops, OpsKind},
        },
        fusion::custom::TensorSpec,
        tensor::FloatTensor,
    },
    tensor::DType,
};

use super::{
    Kernels,
    extension::{ConvGradientOps, ConvOps, Optional, Wanted},
};

impl<B: ConvOps + ConvGradientOps, C: CheckpointStrategy> ConvOps for Autodiff<B, C> {
    fn voxfeed_conv(
        input: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: Optional<Self>,
        kernels: Kernels,
    ) -> FloatTensor<Self> {
        match bias.into_option() {
            Some(bias) => {
                let parents = [input.node(), weight.node(), bias.node()];
                record::<B, C, 3>(parents, input, weight, Some(bias), kernels)
            }
            None => record::<B, C, 2>([input.node(), weight.node()], input, weight, None, kernels),
        }
    }
}

/// Runs the forward pass, and keeps only those operands that a wanted gradient needs.
fn record<B: ConvOps + ConvGradientOps, C: CheckpointStrategy, const N: usize>(
    parents: [NodeGuard; N],
    input: FloatTensor<Autodiff<B, C>>,
    weight: FloatTensor<Autodiff<B, C>>,
    bias: Option<FloatTensor<Autodiff<B, C>>>,
    kernels: Kernels,
) -> FloatTensor<Autodiff<B, C>> {
    let if_tracked = |tensor: &FloatTensor<Autodiff<B, C>>| {
        tensor.is_tracked().then(|| TensorSpec::new(tensor.shape(), tensor.dtype()))
    };
    let wanted = Wanted {
        input: if_tracked(&input),
        weight: if_tracked(&weight),
        bias: bias.as_ref().and_then(if_tracked),
    };
    let forward = |input: FloatTensor<Autodiff<B, C>>, weight: FloatTensor<Autodiff<B, C>>| {
        let bias = Optional::new(bias.map(|bias| bias.into_primitive()));
        B::voxfeed_conv(input.into_primitive(), weight.into_primitive(), bias, kernels.clone())
    };
    match Backward::<B, N>::prepare::<C>(ConvBackward, parents).compute_bound().stateful() {
        OpsKind::Tracked(mut step) => {
            let saved = Saved {
                input: weight.is_tracked().then(|| step.checkpoint(&input)),
                weight: input.is_tracked().then(|| step.checkpoint(&weight)),
                dtype: input.dtype(),
                kernels: kernels.clone(),
                wanted,
            };
            step.finish(saved, forward(input, weight))
        }
        OpsKind::UnTracked(step) => step.finish(forward(input, weight)),
    }
}

/// The backward step, whose parents are the input, the weight, and the bias if there is one.
#[derive(Debug)]
struct ConvBackward;

#[derive(Clone, Debug)]
struct Saved {
    input: Option<NodeId>,
    weight: Option<NodeId>,
    /// The type of the input and of the output.
    dtype: DType,
    kernels: Kernels,
    wanted: Wanted,
}

impl<B: ConvGradientOps, const N: usize> Backward<B, N> for ConvBackward {
    type State = Saved;

    fn backward(self, ops: Ops<Saved, N>, grads: &mut Gradients, checkpointer: &mut Checkpointer) {
        let Saved { input, weight, dtype, kernels, wanted } = ops.state;
        let mut output_gradient = grads.consume::<B>(&ops.node);
        if output_gradient.dtype() != dtype {
            output_gradient = B::float_cast(output_gradient, dtype.into());
        }
        let [input, weight] = [input, weight]
            .map(|node| Optional::new(node.map(|node| checkpointer.retrieve_node_output(node))));
        let gradients: [Optional<B>; 3] =
            B::voxfeed_conv_gradients(output_gradient, input, weight, kernels, wanted).into();
        for (parent, gradient) in ops.parents.into_iter().zip(gradients) {
            if let Some((parent, gradient)) = parent.zip(gradient.into_option()) {
                grads.register::<B>(parent.id, gradient);
            }
        }
    }
}
