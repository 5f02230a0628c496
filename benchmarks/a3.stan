// Scenario A.III (binary M and Y under A3), marginalised by hand. Rows arrive sorted by pattern.
functions {
  // P(value) for log-odds eta, where sign is 2 * value - 1.
  vector compute_probability(data vector sign, vector eta) {
    return inv_logit(sign .* eta);
  }
}
data {
  int K;
  array[4] int N;  // complete, M missing, Y missing, both missing
  matrix[sum(N), K] X;  // 1, t, x
  array[sum(N)] int m;  // 0 where missing
  array[sum(N)] int y;
}
transformed data {
  int a = N[1], b = a + N[2], c = b + N[3], d = sum(N);
  vector[d] mv = to_vector(m), yv = to_vector(y), t = X[:, 2];

  // A factor with no missing value in it stays outside the sums, in a fused GLM.
  array[N[1] + N[3]] int has_m = append_array(linspaced_int_array(N[1], 1, a),
                                              linspaced_int_array(N[3], b + 1, c));
  matrix[N[1] + N[3], K] X_m = X[has_m];
  array[N[1] + N[3]] int m_observed = m[has_m];
  matrix[N[1] + N[3], K + 1] X_rm = append_col(X_m, mv[has_m]);
  matrix[a, K + 2] X_y = append_col(X[:a], append_col(mv[:a], mv[:a] .* t[:a]));
  array[a] int y_complete = y[:a];
  matrix[b, K + 1] X_ry = append_col(X[:b], yv[:b]);

  matrix[N[2], K] X2 = X[a + 1:b];
  matrix[N[3], K] X3 = X[b + 1:c];
  matrix[N[4], K] X4 = X[c + 1:];
  vector[N[2]] sign2 = 2 * yv[a + 1:b] - 1;
  matrix[N[2], K + 2] X2_m1 = append_col(X2, X2[:, :2]);
  matrix[N[3], K + 2] X3_y = append_col(X3, diag_pre_multiply(mv[b + 1:c], X3[:, :2]));
  matrix[N[4], K + 2] X4_m1 = append_col(X4, X4[:, :2]);
}
parameters {
  vector[K] m_coef;
  vector[K + 2] y_coef;  // ..., m, m:t
  vector[K + 1] rm_coef;  // ..., m
  vector[K + 1] ry_coef;  // ..., y
}
model {
  m_coef ~ normal(0, 2.5);
  y_coef ~ normal(0, 2.5);
  rm_coef ~ normal(0, 2.5);
  ry_coef ~ normal(0, 2.5);

  m_observed ~ bernoulli_logit_glm(X_m, 0, m_coef);
  y_complete ~ bernoulli_logit_glm(X_y, 0, y_coef);
  1 ~ bernoulli_logit_glm(X_rm, 0, rm_coef);
  1 ~ bernoulli_logit_glm(X_ry, 0, ry_coef);

  // Probabilities are multiplied, and each row takes one log.
  vector[K] y_base = y_coef[:K], rm_negated = -rm_coef[:K], ry_negated = -ry_coef[:K];
  {
    vector[N[2]] p = inv_logit(X2 * m_coef), rm = X2 * rm_negated;
    target += log((1 - p) .* inv_logit(rm) .* compute_probability(sign2, X2 * y_base)
                  + p .* inv_logit(rm - rm_coef[K + 1]) .* compute_probability(sign2, X2_m1 * y_coef));
  }
  {
    vector[N[3]] ry = X3 * ry_negated, p_missing0 = inv_logit(ry);
    target += log(p_missing0 + inv_logit(X3_y * y_coef) .* (inv_logit(ry - ry_coef[K + 1]) - p_missing0));
  }
  {
    vector[N[4]] p = inv_logit(X4 * m_coef), rm = X4 * rm_negated, ry = X4 * ry_negated;
    vector[N[4]] p_missing0 = inv_logit(ry), p_difference = inv_logit(ry - ry_coef[K + 1]) - p_missing0;
    target += log((1 - p) .* inv_logit(rm) .* (p_missing0 + inv_logit(X4 * y_base) .* p_difference)
                  + p .* inv_logit(rm - rm_coef[K + 1])
                    .* (p_missing0 + inv_logit(X4_m1 * y_coef) .* p_difference));
  }
}
