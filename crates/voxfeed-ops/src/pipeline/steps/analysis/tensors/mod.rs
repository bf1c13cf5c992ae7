//! Structure tensors and Hessians, and what their eigenvalues say.

mod eigendecomposition;
mod hessian;
mod structure_tensor;

steps! {
    eigendecomposition: Coherence, Eigenvalues, Eigenvectors;
    hessian: Hessian;
    structure_tensor: StructureTensor;
}
