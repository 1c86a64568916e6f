typedef int kf_empty;
