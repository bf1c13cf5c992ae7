//! Conversions of colours and types.

mod colorize;
mod colour_spaces;
mod to_float;

steps! {
    colorize: Colorize;
    colour_spaces: GreyToRgb, HsvToRgb, RgbToGrey, RgbToHsv;
    to_float: ToFloat;
}
