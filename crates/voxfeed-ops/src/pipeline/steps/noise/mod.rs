//! Noise that is independent in every voxel, channel and image.

mod additive_noise;
mod gaussian_noise;
mod multiplicative_noise;
mod rician_noise;
mod salt_and_pepper;
mod shot_noise;

pub use additive_noise::Noise;

steps! {
    additive_noise: AdditiveNoise;
    gaussian_noise: GaussianNoise;
    multiplicative_noise: MultiplicativeNoise;
    rician_noise: RicianNoise;
    salt_and_pepper: SaltAndPepper;
    shot_noise: ShotNoise;
}
