//! Explains a clash of features, before the dependencies fail over it at length.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if cfg!(all(feature = "cuda", feature = "candle-cuda")) {
        println!(
            "cargo::error=the features `cuda` and `candle-cuda` cannot be in one build, as Burn \
             loads CUDA at run time and candle links it: switch one of them off"
        );
    }
}
