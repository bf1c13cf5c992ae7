//! Steps that blur or sharpen.

mod defocus;
mod gaussian_blur;
mod local_smoothing;
mod median_filter;
mod motion_blur;
mod oriented_blur;
mod sharpen;
mod unsharp_mask;
mod zoom_blur;

steps! {
    defocus: Defocus;
    gaussian_blur: GaussianBlur;
    local_smoothing: LocalSmoothing;
    median_filter: MedianFilter;
    motion_blur: MotionBlur;
    oriented_blur: OrientedBlur;
    sharpen: Sharpen;
    unsharp_mask: UnsharpMask;
    zoom_blur: ZoomBlur;
}
