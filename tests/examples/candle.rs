use super::*;

#[test]
fn transform_gives_the_same_in_both_frameworks() {
    let folder = TempDir::new().unwrap();
    let (images, samples, volumes) = (&[2, 4, 5, 2][..], &[2, 9, 2][..], &[2, 4, 5, 2][..]);
    for (flags, values, cotangent) in [
        ("--type=1 --shape=4,5", samples, images),
        ("--type=2 --order=fft", images, samples),
        ("--type=3", samples, &[2, 3, 2]),
        ("--type=normal", images, images),
        ("--type=cg --regulariser=50", images, images),
        ("--type=fft --axes=2,0", images, images),
        ("--type=spread --shape=6,7 --tolerance=1e-3", samples, &[2, 6, 7, 2]),
        ("--type=radon --bins=6", &[2, 4, 5], &[2, 3, 6]),
        ("--type=fbp --shape=4,5", &[3, 6], &[4, 5]),
        ("--type=spect --camera=1,2,0.1,0.2,0", volumes, &[2, 3, 5, 2]),
    ] {
        let shapes = [
            ("values", values),
            ("cotangent", cotangent),
            ("points", &[9, 2]),
            ("targets", &[3, 2]),
            ("angles", &[3]),
            ("radii", &[3]),
            ("attenuation", &[1, 4, 5, 2]),
        ];
        let reals = Vec::from_iter(wiggles(200).iter().map(|value| value.abs() + 0.1));
        write_tensors(
            &folder.path().join("in"),
            &shapes.map(|(name, shape)| (name, shape, &reals[..shape.iter().product()])),
        );
        let [burn, candle] = ["burn", "candle"].map(|framework| {
            succeeds(&folder, &format!("transform in out {flags} --framework={framework}"));
            read_tensors(&folder.path().join("out"))
        });
        assert!(burn.len() == candle.len() && burn.len() > 1, "{flags}");
        for (name, (shape, values)) in &burn {
            assert_eq!(&candle[name].0, shape, "{flags}");
            assert_close(&candle[name].1, values, 1e-9);
        }
    }
    refuses(&folder, "transform in out --type=2 --framework=candle --device=wgpu", "cpu or cuda");
}

#[test]
fn weights_pass_between_the_frameworks_and_reconstruct_alike() {
    let folder = TempDir::new().unwrap();
    for (trainer, loader, layers) in [
        ("unrolled_recon", "unrolled_candle", "--cascades 2"),
        ("unrolled_candle", "unrolled_recon", "--cascades 2 --cg-iterations 4"),
    ] {
        let run = |example: &str, flags: &str| {
            succeeds(&folder, &format!("{example} --device cpu --size 24 {flags}"))
        };
        run(trainer, &format!("--out trained --steps 60 {layers}"));
        run(loader, "--out loaded --steps 0 --weights trained/weights.safetensors");
        let images = |out: &str| {
            read_tensors(&folder.path().join(out).join("reconstruction.safetensors"))
                .remove("images")
                .unwrap()
                .1
        };
        assert_close(&images("loaded"), &images("trained"), 1e-4);

        run(trainer, &format!("--out untrained --steps 0 {layers}"));
        let psnr = |out: &str| metrics(&folder, out)["psnr_network"].as_f64().unwrap();
        assert!(psnr("trained") > psnr("untrained") + 0.5, "{trainer}");
    }
    refuses(&folder, "unrolled_candle --weights trained/metrics.json", "reading");
}
