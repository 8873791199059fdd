v_mov_b32 v1, s4.*\.fill.*v_mov_b32 v0, 1
