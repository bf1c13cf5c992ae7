//! CubeCL's cache of compiled and tuned CUDA kernels, without which every run would compile them
//! again.

use std::{env, path::Path, sync::Once};

use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig, cache::CacheConfig};

/// Turns the cache on, in the user's cache folder. It leaves alone a configuration that the user
/// has made.
pub(crate) fn enable() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if env::current_dir().is_ok_and(|folder| folder.ancestors().any(has_config_file)) {
            return;
        }
        let mut config = CubeClRuntimeConfig::from_current_dir().override_from_env();
        config.compilation.cache = true;
        if matches!(config.environment.path, CacheConfig::Target) {
            config.environment.path = CacheConfig::Global;
        }
        // This does nothing if the program has set a configuration, or CubeCL has read one already.
        CubeClRuntimeConfig::try_set(config);
    });
}

fn has_config_file(folder: &Path) -> bool {
    CubeClRuntimeConfig::file_names().iter().any(|name| folder.join(name).exists())
}
