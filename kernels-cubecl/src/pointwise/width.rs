use cubecl::prelude::*;

use super::Lanes;

/// A kernel's first argument, which sets [`Lanes`] for those that follow it.
///
/// CubeCL's own `#[define]` takes only generic parameters, and a function pointer can have none.
pub(crate) struct Width;

impl CubeType for Width {
    type ExpandType = ();
}

impl LaunchArg for Width {
    type RuntimeArg = VectorSize;
    type CompilationArg = VectorSize;

    fn register(lanes: VectorSize, launcher: &mut KernelLauncher) -> VectorSize {
        launcher.with_scope(|scope| scope.register_size::<Lanes>(lanes));
        lanes
    }

    fn expand(lanes: &VectorSize, builder: &mut KernelBuilder) {
        builder.scope.register_size::<Lanes>(*lanes);
    }
}
