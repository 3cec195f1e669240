//! `eval` names the ways in which new vectors differ, and no others.

use lshdb::analysis::{EvalOptions, Evaluation, Symptom};
use lshdb::{Family, Index, Metric};

use crate::support::{Data, Folder, assert_mentions, every_recipe, label, options, sized, unheard};

fn evaluate(index: &Index, new: &Data) -> Evaluation {
    index.eval(Some(new.rows().into()), &EvalOptions::default(), unheard).unwrap()
}

fn symptoms(evaluation: &Evaluation) -> Vec<Symptom> {
    let drift = evaluation.drift.as_ref().unwrap();
    let symptoms: Vec<_> = drift.signs.iter().filter(|sign| sign.drifted).map(|sign| sign.symptom).collect();
    assert_eq!(drift.drifted, !symptoms.is_empty());
    symptoms
}

#[test]
fn a_shift_is_named_in_every_family_and_the_same_source_is_not() {
    let (folder, (data, new)) = (Folder::new(), Data::clustered(1650, 16, 1).hold_out(150));
    let shifted = new.clone().map(|_, _, value| value + 1.0);
    for options in every_recipe() {
        let index = folder.index("a.lsh", &data, &options);
        let same = evaluate(&index, &new);
        assert_eq!(symptoms(&same), [], "{}", label(&options));
        assert_mentions(same.advice.join(" "), &["no drift"]);

        let moved = evaluate(&index, &shifted);
        assert_mentions(moved.advice.join(" "), &["shifted mean", "bits' shares moved"]);
        // A shift changes no Euclidean distance between the new vectors.
        if options.recipe.metric == Metric::L2 {
            assert_eq!(symptoms(&moved), [Symptom::Mean, Symptom::Bits, Symptom::Neighbours], "{}", label(&options));
        }
    }
}

#[test]
fn each_kind_of_change_gets_its_own_name() {
    let (folder, (data, new)) = (Folder::new(), Data::gaussian(2300, 16, 2).hold_out(300));
    let planes = sized(options(Family::Hyperplane, Metric::L2), 2, 8, 64);
    let index = folder.index("a.lsh", &data, &planes);
    let scaled = |factor: f32| new.clone().map(|_, _, value| value * factor);
    assert_eq!(symptoms(&evaluate(&index, &scaled(0.7))), [Symptom::Spread]);
    assert_eq!(symptoms(&evaluate(&index, &scaled(1.3))), [Symptom::Spread, Symptom::Neighbours]);

    // Under cosine, length means nothing.
    let index = folder.index("a.lsh", &data, &options(Family::Voronoi, Metric::Cosine));
    assert_eq!(symptoms(&evaluate(&index, &scaled(1e20))), []);

    // The mean and the spread of the rows, but outside the subspace that they lie in.
    let index = folder.index("a.lsh", &data.clone().map(|row, column, _| data.row(row)[column % 8]), &planes);
    assert_eq!(symptoms(&evaluate(&index, &new)), [Symptom::Neighbours]);
}

#[test]
fn few_vectors_raise_no_false_alarm_even_with_heavy_tails() {
    let folder = Folder::new();
    let heavy = Data::gaussian(1600, 2, 3).map(|_, _, value| value.powi(3));
    for source in [Data::clustered(1600, 24, 4), heavy] {
        let (data, mut rest) = source.hold_out(600);
        let index = folder.index("a.lsh", &data, &sized(options(Family::Sphere, Metric::L2), 1, 8, 32));
        let mut large_by_chance = 0;
        for count in [1, 2, 3, 5, 10, 30].repeat(5) {
            let few;
            (rest, few) = rest.hold_out(count);
            let evaluation = evaluate(&index, &few);
            assert_eq!(symptoms(&evaluation), [], "{count} vectors of {}", data.dim);
            large_by_chance += evaluation.drift.unwrap().signs.iter().filter(|sign| sign.size > sign.limit).count();
        }
        // Limits alone would have cried out.
        assert!(large_by_chance > 30);
        assert!(
            symptoms(&evaluate(&index, &rest.hold_out(5).1.map(|_, _, value| value + 50.0))).contains(&Symptom::Mean)
        );
    }
}
