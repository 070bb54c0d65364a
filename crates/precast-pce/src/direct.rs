//! Ordinary synthesis, with no PCE: the reference for shapes and rows.

use bellpepper_core::{Circuit, Index};
use blstrs::Scalar;
use ff::Field;
use precast_witness::{Bitmap, Witness, WitnessBuilder};

use crate::system::{self, Counts, Row, Sink};
use crate::{Density, PceError, Rows, Shape};

/// Runs `circuit` and evaluates each constraint as it comes. It takes 128 bytes a row.
pub fn synthesize<C: Circuit<Scalar>>(circuit: C) -> Result<(Shape, Witness, Rows), PceError> {
    let mut direct = Direct { inputs: vec![Scalar::ONE], ..Direct::default() };
    let counts = system::run(circuit, &mut direct)?;
    system::append_input_rows(&mut direct, counts);
    Ok((direct.usage.finish(), direct.witness.finish(), Rows(direct.rows)))
}

impl Shape {
    /// The shape of `circuit`, which may be blank, without keeping its matrices.
    pub fn of<C: Circuit<Scalar>>(circuit: C) -> Result<Self, PceError> {
        let mut usage = Usage::default();
        let counts = system::run(circuit, &mut usage)?;
        system::append_input_rows(&mut usage, counts);
        Ok(usage.finish())
    }
}

/// The inputs and the auxiliary variables that A and B have used so far.
#[derive(Default)]
struct Usage {
    rows: usize,
    used: [(Bitmap, Bitmap); 2],
}

impl Usage {
    fn finish(self) -> Shape {
        let [a, b] = self.used.map(|(inputs, aux)| Density::new(inputs, aux));
        Shape { rows: self.rows, a, b }
    }
}

impl Sink for Usage {
    fn row(&mut self, row: &Row, counts: Counts) {
        self.rows += 1;
        for ((inputs, aux), lc) in self.used.iter_mut().zip(row) {
            crate::tables::pad(inputs, counts.inputs);
            crate::tables::pad(aux, counts.aux);
            for (variable, _) in lc.iter().filter(|(_, coefficient)| **coefficient != Scalar::ZERO) {
                match variable.0 {
                    Index::Input(i) => inputs.set(i),
                    Index::Aux(i) => aux.set(i),
                }
            }
        }
    }
}

#[derive(Default)]
struct Direct {
    usage: Usage,
    witness: WitnessBuilder,
    inputs: Vec<Scalar>,
    aux: Vec<Scalar>,
    rows: [Vec<Scalar>; 3],
}

impl Sink for Direct {
    fn row(&mut self, row: &Row, counts: Counts) {
        self.usage.row(row, counts);
        for (values, lc) in self.rows.iter_mut().zip(row) {
            values.push(lc.eval(&self.inputs, &self.aux));
        }
    }

    fn wants_values(&self) -> bool {
        true
    }

    fn value(&mut self, variable: Index, value: Scalar) {
        if let Index::Input(_) = variable {
            self.inputs.push(value);
            self.witness.push_input(value);
        } else {
            self.aux.push(value);
            self.witness.push(value);
        }
    }
}
