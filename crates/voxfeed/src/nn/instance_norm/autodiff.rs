//! Instance norm as a step of Burn's autodiff.

use burn::backend::{
    Autodiff, AutodiffBackend, TensorMetadata,
    autodiff::{
        NodeId,
        checkpoint::{base::Checkpointer, strategy::CheckpointStrategy},
        grads::Gradients,
        ops::{Backward, Ops, OpsKind},
    },
    tensor::FloatTensor,
};

use super::extension::{InstanceNormGradientOps, InstanceNormOps};

impl<B, C> InstanceNormOps for Autodiff<B, C>
where
    B: InstanceNormOps + InstanceNormGradientOps,
    C: CheckpointStrategy,
{
    fn voxfeed_instance_norm(
        input: FloatTensor<Self>,
        gamma: FloatTensor<Self>,
        beta: FloatTensor<Self>,
        epsilon: f32,
        slope: f32,
    ) -> (FloatTensor<Self>, FloatTensor<Self>) {
        let parents = [input.node(), gamma.node(), beta.node()];
        let (output, coefficients) = B::voxfeed_instance_norm(
            input.primitive().clone(),
            gamma.into_primitive(),
            beta.into_primitive(),
            epsilon,
            slope,
        );
        let step = Backward::<B, 3>::prepare::<C>(InstanceNormBackward, parents);
        let output = match step.compute_bound().stateful() {
            OpsKind::Tracked(mut step) => {
                let saved = (step.checkpoint(&input), coefficients.clone(), slope);
                step.finish(saved, output)
            }
            OpsKind::UnTracked(step) => step.finish(output),
        };
        (output, Self::from_inner(coefficients))
    }
}

/// The backward step, whose parents are the input, gamma and beta.
#[derive(Debug)]
struct InstanceNormBackward;

impl<B: InstanceNormGradientOps> Backward<B, 3> for InstanceNormBackward {
    /// The input, the coefficients and the slope.
    type State = (NodeId, FloatTensor<B>, f32);

    fn backward(
        self,
        ops: Ops<Self::State, 3>,
        grads: &mut Gradients,
        checkpointer: &mut Checkpointer,
    ) {
        let (input, coefficients, slope) = ops.state;
        let input: FloatTensor<B> = checkpointer.retrieve_node_output(input);
        let mut output_gradient = grads.consume::<B>(&ops.node);
        if output_gradient.dtype() != input.dtype() {
            output_gradient = B::float_cast(output_gradient, input.dtype().into());
        }
        let gradients: [FloatTensor<B>; 3] =
            B::voxfeed_instance_norm_gradients(input, coefficients, output_gradient, slope).into();
        for (parent, gradient) in ops.parents.into_iter().zip(gradients) {
            if let Some(parent) = parent {
                grads.register::<B>(parent.id, gradient);
            }
        }
    }
}
