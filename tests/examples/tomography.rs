use super::*;

#[test]
fn spect_learns_to_improve_on_osem_and_refuses_impossible_scans() {
    let folder = TempDir::new().unwrap();
    succeeds(&folder, "spect --device cpu --size 32 --slices 4 --views 24 --counts 2e5 --steps 80");
    let error = |name: &str| metrics(&folder, "out")[name].as_f64().unwrap();
    assert!(error("relative_error") < error("relative_error_osem").min(0.25));
    assert_eq!(image::open(folder.path().join("out/truth_osem_network.png")).unwrap().width(), 96);
    refuses(&folder, "spect --device cpu --radius -3", "radius");
    refuses(&folder, "spect --device cpu --counts -5", "--counts");
    refuses(&folder, "spect --device cpu --views 4 --subsets 6", "1 to 4");
}
