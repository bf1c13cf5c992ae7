/// Makes CubeCL keep compiled CUDA kernels in the user's cache folder, so that later runs start sooner.
///
/// Call it before any device is used. It does nothing afterwards, or in a build without `cuda`.
///
/// It is not the default because CubeCL 0.11's cache can confuse two variants of a kernel that takes
/// several `ComptimeOption`s or launched enums. voxfeed's own kernels are tested with the cache.
pub fn keep_compiled_kernels() {
    #[cfg(feature = "cuda")]
    {
        use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig, cache::CacheConfig};

        let mut config = CubeClRuntimeConfig::from_current_dir().override_from_env();
        config.compilation.cache = true;
        if matches!(config.environment.path, CacheConfig::Target) {
            config.environment.path = CacheConfig::Global;
        }
        CubeClRuntimeConfig::try_set(config);
    }
}
