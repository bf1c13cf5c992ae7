//! Steps that blank parts of an image.

mod blank_rectangle;
mod foreground_dropout;
mod grid_dropout;
mod mask_image;
mod object_dropout;
mod stripe_masking;

pub use blank_rectangle::Filling;

steps! {
    blank_rectangle: BlankRectangle;
    foreground_dropout: ForegroundDropout;
    grid_dropout: GridDropout;
    mask_image: MaskImage;
    object_dropout: ObjectDropout;
    stripe_masking: StripeMasking;
}
