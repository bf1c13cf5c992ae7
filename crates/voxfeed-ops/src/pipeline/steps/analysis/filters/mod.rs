//! Linear filters and derivatives, and the extremes in a window.

mod box_filters;
mod downsample;
mod gaussian_derivative;
mod laplace;
mod scharr;
mod separable_filter;
mod sobel;

steps! {
    box_filters: MaximumFilter, MinimumFilter, UniformFilter;
    downsample: Downsample;
    gaussian_derivative: GaussianDerivative;
    laplace: Laplace;
    scharr: Scharr;
    separable_filter: SeparableFilter;
    sobel: Sobel;
}
