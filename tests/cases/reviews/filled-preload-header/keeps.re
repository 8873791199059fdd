s_waitcnt.*\.fill
